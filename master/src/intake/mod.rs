//! Finds what there is to build: new commits and tags, pull requests and their commands, the time of day, and commits
//! that an upstream builder passed.

mod commands;
pub mod cron;
mod listing;
mod merge_queue;
mod moved_bases;
mod pace;
pub mod pipeline;
pub mod poll;
mod pulls;
mod refs;
mod rights;
