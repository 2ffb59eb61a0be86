//! Who holds a data folder or a database, in the words that a second coordinator prints.

use std::fmt;

use jiff::Timestamp;
use url::Url;

#[derive(Clone)]
pub struct Owner {
    host: String,
    process: u32,
    serving: Option<Url>,
    since: Timestamp,
}

impl Owner {
    pub fn this_process(serving: Option<Url>) -> Self {
        let host = hostname::get().unwrap_or_default().to_string_lossy().into_owned();
        Self { host, process: std::process::id(), serving, since: Timestamp::now() }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "process {} on {}", self.process, self.host)?;
        if let Some(url) = &self.serving {
            write!(f, ", serving {url}")?;
        }
        write!(f, ", since {:.0}", self.since)
    }
}
