//! End-to-end tests, a module for each subject.

// Helpers are tests too, though clippy cannot tell.
#![allow(clippy::unwrap_used)]

mod api;
mod artifacts;
mod backup;
mod bad_worker;
mod bisect;
mod buildbot;
mod chaos;
mod chromium;
mod cli;
mod commands;
mod config;
mod database;
mod demo;
mod description;
mod dispatch;
mod forge;
mod gpus;
mod hooks;
mod incidents;
mod indexes;
mod init;
mod intake;
mod keep;
mod launch;
mod links;
mod lists;
mod lit_options;
mod main_path;
mod manual;
mod merges;
mod metrics;
mod nginx;
mod notices;
mod outbox;
mod packages;
mod pages;
mod pipelines;
mod ppc64le;
mod probes;
mod pull_requests;
mod run;
mod secrets;
mod shells;
mod sick;
mod sign_in;
mod source;
mod steps;
mod storage;
mod stored;
mod support;
mod survival;
mod trust;
mod verdicts;
