//! Finds the GPUs that builds may reserve, without linking any vendor's library.

mod amd;
mod nvidia;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use protocol::{Ending, Gpu, limits};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::files::blocking;
use crate::process::{Captured, Invocation, capture};
use crate::recorder::clip;

/// A driver that is not kept loaded takes seconds to wake its devices.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// In bytes.
const PROBE_OUTPUT: usize = 1 << 20;

struct Device {
    /// Its `id` is its index.
    gpu: Gpu,
    uuid: Option<String>,
}

/// What one vendor's probes told.
#[derive(Default)]
struct Survey {
    devices: Vec<Device>,
    problem: Option<String>,
}

impl Survey {
    fn failed(problem: String) -> Self {
        Self { devices: Vec::new(), problem: Some(problem) }
    }

    /// Keeps the devices that an inherited list names, under the names that it gives them.
    fn restrict(mut self, variable: &str, list: Option<&str>) -> Self {
        let Some(list) = list.filter(|_| !self.devices.is_empty()) else { return self };
        let mut listed: Vec<(usize, &str)> = Vec::new();
        for entry in list.split(',').map(str::trim) {
            let mut named =
                (0..self.devices.len()).filter(|&at| self.devices[at].answers_to(entry));
            // The vendors' runtimes stop at the first entry that names no single device, and `-1` is written for that.
            let (Some(at), None) = (named.next(), named.next()) else {
                if !["", "-1"].contains(&entry) {
                    self.problem = Some(format!("`{entry}` in {variable} names no single GPU"));
                }
                break;
            };
            if listed.iter().all(|&(earlier, _)| earlier != at) {
                listed.push((at, entry));
            }
        }
        let rename = |(at, id): (usize, &str)| Device {
            gpu: Gpu { id: id.to_owned(), ..self.devices[at].gpu.clone() },
            uuid: None,
        };
        Self { devices: listed.into_iter().map(rename).collect(), problem: self.problem }
    }
}

impl Device {
    /// A UUID may be cut short.
    fn answers_to(&self, entry: &str) -> bool {
        let starts = |uuid: &String| uuid.to_lowercase().starts_with(&entry.to_lowercase());
        self.gpu.id == entry
            || (entry.starts_with("GPU-") && self.uuid.as_ref().is_some_and(starts))
    }
}

/// The devices, and what went wrong in finding them.
pub async fn detect() -> (Vec<Gpu>, Option<String>) {
    let [cuda, rocr] = [nvidia::VISIBLE, amd::VISIBLE].map(|name| std::env::var(name).ok());
    let (cuda, rocr) = (cuda.as_deref(), rocr.as_deref());
    let (nvidia, amd) = tokio::join!(nvidia::survey(cuda), amd::survey(rocr));
    let surveys = [nvidia.restrict(nvidia::VISIBLE, cuda), amd.restrict(amd::VISIBLE, rocr)];

    let problems: Vec<_> = surveys.iter().filter_map(|survey| survey.problem.clone()).collect();
    let problem = (!problems.is_empty()).then(|| clip(&problems.join("; "), limits::TEXT));
    let devices = surveys.into_iter().flat_map(|survey| survey.devices);
    (devices.map(|device| device.gpu).collect(), problem)
}

/// The inherited lists, for devices that only the entry's labels know of.
pub fn granted() -> BTreeMap<String, Vec<String>> {
    let listed = |(vendor, variable): (&str, &str)| {
        let list = std::env::var(variable).ok()?;
        let ids =
            list.split(',').map(str::trim).take_while(|id| !["", "-1", "NoDevFiles"].contains(id));
        Some((vendor.to_owned(), ids.map(known).collect()))
    };
    [("nvidia", nvidia::VISIBLE), ("amd", amd::VISIBLE)].into_iter().filter_map(listed).collect()
}

/// `None` if the tool is not installed.
async fn ask(tool: &'static str, args: &[&str]) -> Option<Captured> {
    let args = args.iter().map(Into::into).collect();
    let invocation = Invocation { args, ..Invocation::new(tool, Path::new(".")) };
    let invocation = blocking(move || invocation.find(tool.as_ref()).map(|_| invocation)).await?;
    let answer = capture(invocation, PROBE_TIMEOUT, PROBE_OUTPUT, CancellationToken::new());
    // Dropping the probe sends SIGKILL and waits for nothing, since a process inside a hung driver does not die.
    let hung = |_| Captured { ending: Ending::TimedOut(PROBE_TIMEOUT), output: String::new() };
    Some(timeout(PROBE_TIMEOUT, answer).await.unwrap_or_else(hung))
}

/// A tool's text, or nothing where it has none to give.
fn known(text: &str) -> String {
    let text = text.trim();
    if text == "N/A" || text.starts_with('[') { String::new() } else { clip(text, limits::NAME) }
}
