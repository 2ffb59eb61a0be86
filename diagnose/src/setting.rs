//! What is known of a log beside its text.

use crate::Rule;

/// The default suits a log from anywhere.
#[derive(Clone, Debug, Default)]
pub struct Setting {
    /// The absolute path of the workspace, which is cut from what a failure shows.
    pub workspace: Option<String>,
    /// The checkout of the commit under test, relative to the workspace. Files in it are shown relative to it.
    pub checkout: Option<String>,
    /// The folder that the command ran in, relative to the workspace.
    pub dir: Option<String>,
    /// CMake's source folder, relative to the checkout. CMake names its own files relative to this.
    pub cmake_source: Option<String>,
    /// The project's own rules, which go before the built-in ones.
    pub rules: Vec<Rule>,
    /// The tests and targets whose passes are to be noted. With any, every line of the log is read.
    pub watched: Vec<String>,
}
