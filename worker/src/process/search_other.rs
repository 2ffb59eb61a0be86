//! Finds a command's live processes where there is no `/proc`.

use nix::unistd::{Pid, getpgid};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::Mark;
use super::platform::Leader;

pub fn survivors(mark: &Mark, leader: Option<Leader>) -> Vec<Pid> {
    let mut system = System::new();
    let wanted = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);

    let alive = system.processes().values().filter(|it| it.status() != ProcessStatus::Zombie);
    alive
        .filter_map(|process| {
            let id = Pid::from_raw(process.pid().as_u32().cast_signed());
            let in_group = leader.is_some_and(|leader| getpgid(Some(id)) == Ok(leader.id));
            let mut variables = process.environ().iter().map(|variable| variable.to_string_lossy());
            (in_group || variables.any(|variable| variable.contains(mark.as_str()))).then_some(id)
        })
        .collect()
}
