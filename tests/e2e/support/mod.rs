//! What the tests share: real servers, fakes of those that cannot run here, and clients of both.

pub mod api;
pub mod browser;
pub mod call;
pub mod chat;
pub mod chromium;
pub mod farm;
pub mod files;
pub mod gate;
pub mod gitea;
pub mod github;
pub mod manual;
pub mod minio;
pub mod nginx;
pub mod postgres;
pub mod program;
pub mod project;
pub mod proxy;
pub mod pulls;
pub mod repo;
pub mod scenario;
pub mod smtp;
pub mod suite;
