//! Pool sets, from the file to the running pools.

mod bad_input;
mod fuzz;
mod loading;
mod support;
