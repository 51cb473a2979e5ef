//! Running stolen work, and the subtasks of a scope.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use poolworks_core::runtime::with_worker;

use super::activity::FIRST_CONTEXT_CHECK;
use super::state::{Participant, with_local};
use crate::base::RawRef;
use crate::steal::{
    Activity, ErasedTask, Extent, IfLocked, Job, Kind, ScopeState, StolenWork, Subtask, ThreadState,
};

impl Participant {
    /// Runs work that this worker has stolen from `job`, and leaves that job. Says whether the job may
    /// now need another thread.
    pub fn work_for(self, (work, job): (StolenWork, RawRef<Job>)) -> bool {
        self.queue.work_for(Some(job));
        job.note_progress();
        self.pool.note_running(&job);
        with_worker(|worker| {
            let worker = worker.expect("only a worker joins a job");
            worker.busy_with(job.origin(), || {
                self.run_stolen(work);
                // Run what the work has spawned in outer scopes, since the local queue is about to
                // leave this job.
                let take = || self.queue.steal(IfLocked::Wait, |_| true);
                while let Some((work, _)) = self.queue.has_offers().then(take).flatten() {
                    self.run_stolen(work);
                }
            });
        });
        self.queue.work_for(None);
        let left = self
            .pool
            .change_thread_state(&job, ThreadState::Running, None);
        self.pool.note_stopped(&job, &self.queue);
        left.running() == 0 || left.members() + 1 >= self.pool.parallelism()
    }

    pub(super) fn run_stolen(self, work: StolenWork) {
        let node = match work {
            StolenWork::Frame(frame) => {
                let node = frame.node();
                // SAFETY: the node finishes only below.
                self.run_as_thief(unsafe { node.activity() }, None, || frame.run());
                node
            }
            StolenWork::Subtasks(scope, subtasks) => {
                self.visit(scope, subtasks);
                ScopeState::node_of(scope)
            }
        };
        self.pool.finish(node);
    }

    /// Runs work that was forked elsewhere, in the context that it was forked in.
    fn run_as_thief(
        self,
        activity: Activity,
        visit: Option<RawRef<ScopeState>>,
        body: impl FnOnce(),
    ) {
        self.watch_context(FIRST_CONTEXT_CHECK);
        activity.adopt_context(|| self.run_as(activity, visit, Extent::All, body));
    }

    /// Runs subtasks that were stolen together, and those that they add.
    #[inline(never)]
    fn visit(self, scope: RawRef<ScopeState>, mut subtasks: Vec<Subtask>) {
        // SAFETY: by FS2 the scope does not finish before this visit has.
        self.run_as_thief(unsafe { scope.node.activity() }, Some(scope), || {
            let last = subtasks.pop();
            for subtask in subtasks {
                self.edit_subtasks(|private| private.push(|| subtask));
            }
            if let Some(mut last) = last {
                run_subtask(&scope, &mut last);
            }
            self.run_own_subtasks(&scope);
        });
    }

    /// Runs the subtasks of `scope` that are in this thread's local queue (FS1).
    pub fn run_own_subtasks(self, scope: &ScopeState) {
        let mut slot = MaybeUninit::uninit();
        loop {
            while let Some(subtask) = self.edit_subtasks(|subtasks| subtasks.pop(scope, &mut slot))
            {
                run_subtask(scope, subtask);
            }
            if scope.node.is_finished() || !self.run_published_subtask(scope) {
                return;
            }
        }
    }

    #[cold]
    fn run_published_subtask(self, scope: &ScopeState) -> bool {
        let take = || self.announcing(self.queue.take_back_subtask(scope));
        let subtask = self.queue.has_offers().then(take).flatten();
        self.note_progress();
        subtask
            .map(|mut subtask| run_subtask(scope, &mut subtask))
            .is_some()
    }
}

/// Leaves the subtask spent.
#[inline(always)]
fn run_subtask(scope: &ScopeState, subtask: &mut Subtask) {
    if subtask.kind == Kind::SPAWNED {
        _ = scope.attempt(&mut subtask.task, ErasedTask::run);
    } else {
        run_fork(scope, subtask);
    }
}

/// Runs a forked task for its scope, unless its handle has claimed it.
#[inline(never)]
fn run_fork(scope: &ScopeState, subtask: &mut Subtask) {
    let cell = subtask.take_cell();
    // If the handle is gone, the value is dropped with the cell, which can panic.
    scope.contain(move || {
        let Some(mut task) = cell.claim() else { return };
        let me = Participant::visiting(scope).expect("subtasks run during a visit");
        // SAFETY: the node finishes only below, and this call holds the cell and keeps the scope open.
        let (activity, node) = unsafe { (cell.node.activity(), RawRef::new(&cell.node)) };
        let run = || cell.finish(scope.attempt(&mut task, ErasedTask::run_erased));
        // The other subtasks can stay private: this node lies under the scope's, and the visit goes on.
        let visit = with_local(|local| local.visit.get());
        activity.adopt_context(|| me.run_as(activity, visit, Extent::Frames, run));
        me.pool.finish(node);
    });
}
