//! Programs that must not compile, each for the stated reason (guarantee 10).
//!
//! A spawned task cannot borrow from the scope's body:
//!
//! ```compile_fail,E0373
//! poolworks_fork_join::scope(|scope| {
//!     let local = 1;
//!     scope.spawn(|_| assert_eq!(local, 1));
//! });
//! ```
//!
//! Nor from the task that spawns it:
//!
//! ```compile_fail,E0373
//! poolworks_fork_join::scope(|scope| {
//!     scope.spawn(|scope| {
//!         let local = 1;
//!         drop(scope.fork(|| local + 1));
//!     });
//! });
//! ```
//!
//! Neither a handle nor the scope can escape:
//!
//! ```compile_fail,E0521
//! let mut escaped = None;
//! poolworks_fork_join::scope(|scope| escaped = Some(scope.fork(|| 1)));
//! ```
//!
//! ```compile_fail,E0521
//! let mut escaped = None;
//! poolworks_fork_join::scope(|scope| escaped = Some(scope));
//! ```
//!
//! A half of a join cannot return a borrow of its own local, or share a mutable one:
//!
//! ```compile_fail,E0515
//! poolworks_fork_join::join(|| (), || {
//!     let local = 1;
//!     &local
//! });
//! ```
//!
//! ```compile_fail,E0499
//! let mut total = 0;
//! poolworks_fork_join::join(|| total += 1, || total += 2);
//! ```
//!
//! Captures and results must be `Send`:
//!
//! ```compile_fail,E0277
//! let shared = std::rc::Rc::new(1);
//! poolworks_fork_join::join(|| (), || drop(shared));
//! ```
//!
//! ```compile_fail,E0277
//! poolworks_fork_join::join(|| (), || std::rc::Rc::new(1));
//! ```
//!
//! ```compile_fail,E0277
//! let cell = std::cell::Cell::new(1);
//! poolworks_fork_join::ForkJoinPool::new(1).invoke(|| cell.set(2));
//! ```
//!
//! ```compile_fail,E0277
//! let cell = std::cell::Cell::new(1);
//! poolworks_fork_join::scope(|scope| scope.spawn(|_| cell.set(2)));
//! ```
//!
//! ```compile_fail,E0277
//! poolworks_fork_join::scope(|scope| drop(scope.fork(|| std::rc::Rc::new(1))));
//! ```
//!
//! Work that borrows never becomes a task:
//!
//! ```compile_fail,E0373
//! use poolworks_core::Executor;
//! let local = 1;
//! poolworks_fork_join::ForkJoinPool::new(1).execute(|| assert_eq!(local, 1));
//! ```
