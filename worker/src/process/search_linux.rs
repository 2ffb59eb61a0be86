//! Finds a command's live processes in `/proc`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::time::Duration;

use nix::unistd::{Pid, getpgid};

use super::Mark;
use super::platform::Leader;

/// No host forks its way through all 32,768 ids in less time than this.
const BEFORE_IDS_WRAP: Duration = Duration::from_millis(150);
/// Past this many ids, listing the processes that exist is cheaper than trying each.
const MAX_TRIED: i32 = 500;

pub fn survivors(mark: &Mark, leader: Option<Leader>) -> Vec<Pid> {
    let mut buffer = vec![0; 8 << 10];
    let mut belongs = |id: i32| match getpgid(Some(Pid::from_raw(id))) {
        Err(_) => false,
        Ok(group) if leader.is_some_and(|leader| leader.id == group) => is_alive(id),
        Ok(_) => carries(id, mark, &mut buffer),
    };
    // A process can fork and exit under our eyes, so the newest ids get a second look.
    let before = last_id();
    let mut found = leader.and_then(ids_since).map_or_else(all_ids, Iterator::collect);
    found.retain(|&id| belongs(id));
    if let (Some(before), Some(after)) = (before, last_id()) {
        found.extend((before + 1..=after).take(MAX_TRIED as usize).filter(|&id| belongs(id)));
    }
    found.into_iter().map(Pid::from_raw).collect()
}

/// Ids are given out in order, so a short step costs the same however many processes the host has.
fn ids_since(leader: Leader) -> Option<RangeInclusive<i32>> {
    let (first, last) = (leader.id.as_raw(), last_id()?);
    let few = (0..MAX_TRIED).contains(&(last - first));
    (few && leader.started.elapsed() < BEFORE_IDS_WRAP).then_some(first..=last)
}

fn last_id() -> Option<i32> {
    fs::read_to_string("/proc/sys/kernel/ns_last_pid").ok()?.trim().parse().ok()
}

fn all_ids() -> Vec<i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

fn carries(id: i32, mark: &Mark, buffer: &mut Vec<u8>) -> bool {
    let mut length = read_environment(id, buffer);
    for _ in 0..200 {
        if !matches!(length, Ok(0)) {
            break;
        }
        let settled = !is_inside_exec(id);
        length = read_environment(id, buffer);
        if settled {
            break;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    length.is_ok_and(|end| memchr::memmem::find(&buffer[..end], mark.as_str().as_bytes()).is_some())
}

/// Reads it in one call, because a second would come up empty if the process has meanwhile called exec.
fn read_environment(id: i32, buffer: &mut Vec<u8>) -> io::Result<usize> {
    loop {
        let length = File::open(format!("/proc/{id}/environ"))?.read(buffer)?;
        if length < buffer.len() {
            return Ok(length);
        }
        buffer.resize(buffer.len() * 2, 0);
    }
}

/// Zombies are dead, though in a container without an init they stay for ever.
fn is_alive(id: i32) -> bool {
    status(id, [3]).is_some_and(|[state]| state != "Z" && state != "X")
}

/// Such a process has memory but no code yet, and shows no environment.
fn is_inside_exec(id: i32) -> bool {
    status(id, [23, 26]).is_some_and(|[size, code]| size != "0" && code == "0")
}

/// Fields of `/proc/ID/stat`, by their numbers in proc(5).
fn status<const N: usize>(id: i32, numbers: [usize; N]) -> Option<[String; N]> {
    let line = fs::read(format!("/proc/{id}/stat")).ok()?;
    let line = String::from_utf8_lossy(&line);
    // The second field is the program's name, which may hold anything.
    let (_, rest) = line.rsplit_once(") ")?;
    Some(numbers.map(|number| rest.split(' ').nth(number - 3).unwrap_or_default().to_owned()))
}
