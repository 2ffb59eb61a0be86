//! Keeps the head and the tail of a log that is too long.

use std::collections::VecDeque;

use bytes::Bytes;

/// The tail waits in memory until the step ends. In bytes.
const MAX_TAIL: u64 = 4 << 20;
const LEAST_FLOOD: u64 = 250_000_000;

/// Lets through at most `limit` bytes, the line about what is missing included. A log that fits is not changed.
pub struct Cap {
    limit: u64,
    head_room: u64,
    tail_room: usize,
    tail: VecDeque<u8>,
    dropped: u64,
}

impl Cap {
    pub fn new(limit: u64) -> Self {
        let tail_room = (limit / 2).min(MAX_TAIL);
        let head_room = limit - tail_room;
        Self { limit, head_room, tail_room: tail_room as usize, tail: VecDeque::new(), dropped: 0 }
    }

    /// Returns the part that belongs to the head.
    pub fn admit(&mut self, mut bytes: Bytes) -> Bytes {
        let head = bytes.split_to(self.head_room.min(bytes.len() as u64) as usize);
        self.head_room -= head.len() as u64;
        self.tail.extend(bytes.as_ref());
        self.keep_last(self.tail_room);
        head
    }

    /// So much is missing that the step can only be printing without end.
    pub fn is_flooded(&self) -> bool {
        self.dropped > self.limit.max(LEAST_FLOOD)
    }

    pub fn into_tail(mut self) -> Bytes {
        if self.dropped == 0 {
            return Vec::from(self.tail).into();
        }
        self.keep_last(self.tail_room.saturating_sub(self.notice(u64::MAX).len()));
        let mut rest = self.notice(self.dropped).into_bytes();
        rest.extend(self.tail);
        rest.truncate(self.tail_room);
        rest.into()
    }

    fn keep_last(&mut self, length: usize) {
        let excess = self.tail.len().saturating_sub(length);
        self.tail.drain(..excess);
        self.dropped += excess as u64;
    }

    fn notice(&self, dropped: u64) -> String {
        format!("\n[buildwright: {dropped} bytes omitted; a step's log keeps {}]\n", self.limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn capped(log: &str, limit: u64, piece: usize) -> String {
        let mut cap = Cap::new(limit);
        let mut kept = Vec::new();
        for piece in log.as_bytes().chunks(piece) {
            kept.extend(cap.admit(Bytes::copy_from_slice(piece)));
        }
        kept.extend(cap.into_tail());
        String::from_utf8(kept).unwrap()
    }

    #[test]
    fn a_log_that_just_fits_is_whole() {
        let log = "0123456789".repeat(100);
        assert_eq!(capped(&log, 1000, 7), log);
    }

    #[test]
    fn a_longer_log_keeps_both_ends_and_accounts_for_the_rest() {
        let log: String = (0..1000).map(|line| format!("{line} ")).collect();
        for piece in [1, 333, 5000] {
            let kept = capped(&log, 1000, piece);
            let [head, notice, tail] = kept.split('\n').collect::<Vec<_>>()[..] else { panic!() };

            assert!(kept.len() <= 1000 && head.len() == 500 && tail.len() > 400);
            assert!(log.starts_with(head) && log.ends_with(tail));
            let omitted = log.len() - head.len() - tail.len();
            assert!(notice.contains(&format!(" {omitted} bytes omitted")), "{notice}");
        }
    }

    #[test]
    fn even_a_tiny_limit_holds() {
        for limit in 0..200 {
            assert!(capped(&"x".repeat(300), limit, 64).len() as u64 <= limit);
        }
    }
}
