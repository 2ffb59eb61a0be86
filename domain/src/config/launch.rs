//! `launch` in a worker's entry: the commands that start and stop one-build workers.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use protocol::TokenHash;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::forms::require_program;
use super::mistake::Mistake;
use super::node::{Node, Value};
use super::read::{At, Read, Reader, record};
use super::schema::Schema;

const TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// The highest `max`. Each worker holds a file open on the coordinator, beside its connection.
const MOST: u32 = 10_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    pub start: LocalCommand,
    pub stop: Option<LocalCommand>,
    /// Workers at a time, from their `start` to their `stop`.
    pub max: u32,
    /// From `start` until the worker has taken its build.
    pub timeout: Duration,
}

/// A command that the coordinator runs. Nothing is substituted in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalCommand {
    program: String,
    pub args: Vec<String>,
    /// The folder of the configuration file that names it.
    pub folder: PathBuf,
}

impl LocalCommand {
    /// A bare name is left to `PATH`.
    pub fn program(&self) -> OsString {
        match self.program.contains('/') {
            true => self.folder.join(&self.program).into(),
            false => self.program.clone().into(),
        }
    }
}

impl Read for LocalCommand {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        require_program(node, reader)?;
        let mut words = reader.read::<Vec<String>>(node)?.into_iter();
        let (program, args) = match node.value {
            Value::List(_) => (words.next()?, words.collect()),
            _ => ("sh".to_owned(), vec!["-ec".to_owned(), words.next()?]),
        };
        Some(Self { program, args, folder: reader.folder(node.at).to_owned() })
    }

    fn schema(schema: &mut Schema) -> Json {
        Vec::<String>::schema(schema)
    }
}

record!(LaunchKeys, "`launch`" {
    /// Starts one worker, given BUILDWRIGHT_URL, BUILDWRIGHT_WORKER and BUILDWRIGHT_WORKER_TOKEN: a string for `sh -e`, or a list.
    start: LocalCommand,
    /// Follows every `start`, given BUILDWRIGHT_WORKER. Default: nothing.
    stop: Option<LocalCommand>,
    /// Workers at a time. Default: 1.
    max: Option<At<NonZeroU32>>,
    /// A worker that has not connected by then is stopped. Default: 10m.
    timeout: Option<Duration>,
});

/// An entry has a token or `launch`.
pub(super) fn resolve(
    name: &At<crate::name::WorkerName>,
    token: Option<&At<TokenHash>>,
    slots: Option<&At<NonZeroU32>>,
    keys: Option<At<LaunchKeys>>,
    reader: &mut Reader,
) -> Option<Launch> {
    let At { at, value: keys } = match (keys, token) {
        (Some(keys), None) => keys,
        (Some(keys), Some(token)) => {
            let mistake =
                Mistake::new(keys.at, "a worker has `token_sha256` or `launch`, not both");
            return reader.refuse(mistake.also(token.at, "the token is here"));
        }
        // What seems to be missing may only have been dropped as a mistake.
        (None, None) if reader.reported() == 0 => {
            let mistake = Mistake::new(name.at, "a worker needs `token_sha256` or `launch`");
            return reader.refuse(mistake.help("`buildwright-worker init` prints its entry"));
        }
        (None, _) => return None,
    };
    if let Some(slots) = slots.filter(|slots| slots.value.get() > 1) {
        let mistake = Mistake::new(slots.at, "a launched worker runs one build, so has no `slots`");
        reader.report(mistake.also(at, "`max` here says how many run at a time"));
    }
    if let Some(max) = keys.max.as_ref().filter(|max| max.value.get() > MOST) {
        reader.report(Mistake::new(max.at, format!("`max` is at most {MOST}")));
    }
    Some(Launch {
        start: keys.start,
        stop: keys.stop,
        max: keys.max.map_or(1, |max| max.value.get()),
        timeout: keys.timeout.unwrap_or(TIMEOUT),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config;

    fn read(entry: &str) -> Result<Launch, String> {
        let config = config::from_text(&format!("workers: {{w: {{{entry}}}}}\nbuilders: {{}}"));
        Ok(config.map_err(|error| error.to_string())?.workers["w"].launch.clone().unwrap())
    }

    #[test]
    fn a_command_is_a_string_for_the_shell_or_a_list_beside_the_file() {
        let launch = read("launch: {start: 'sbatch job', stop: [./stop, a b]}").unwrap();
        assert_eq!((launch.start.program(), launch.max), ("sh".into(), 1));
        assert_eq!(launch.start.args, ["-ec", "sbatch job"]);
        let stop = launch.stop.unwrap();
        assert_eq!(PathBuf::from(stop.program()), PathBuf::from("/stop"));
        assert_eq!(stop.args, ["a b"]);
    }

    #[test]
    fn a_mistake_in_launch_is_named() {
        let token = format!("token_sha256: '{}'", TokenHash::of("token"));
        for (entry, said) in [
            ("slots: 1", "needs `token_sha256` or `launch`"),
            (&format!("{token}, launch: {{start: go}}"), "not both"),
            ("launch: {stop: halt}", "`start`"),
            ("launch: {start: go, max: 0}", "1"),
            ("launch: {start: go, max: 10001}", "at most 10000"),
            ("launch: {start: go}, slots: 2", "runs one build"),
        ] {
            let error = read(entry).unwrap_err();
            assert!(error.contains(said), "{entry}: {error}");
        }
    }
}
