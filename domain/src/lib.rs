//! Buildwright's types and decisions, as plain functions. Nothing here knows a clock, a file, a network or a database.

pub mod access;
pub mod audit;
pub mod build;
pub mod buildbot;
pub mod command;
pub mod config;
pub mod console;
pub mod cover;
pub mod diagnosis;
pub mod episode;
pub mod facts;
pub mod flakiness;
pub mod incident;
pub mod keep;
pub mod latest;
pub mod launch;
pub mod lookup;
pub mod name;
pub mod pipeline;
pub mod plan;
pub mod probe;
pub mod progress;
pub mod pull;
pub mod report;
pub mod retry;
pub mod schedule;
pub mod search;
pub mod setup;
pub mod silence;
pub mod standing;
#[cfg(test)]
mod testing;
pub mod trigger;
pub mod utilisation;
pub mod verdict;
