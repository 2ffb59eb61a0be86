//! Picks the lines that may be directives out of a stream that is cut anywhere.

use bytes::{Bytes, BytesMut};

use super::directive::FENCE;

/// Only this many bytes of a line can be a directive.
const MAX_DIRECTIVE: usize = 16 << 10;

pub enum Piece {
    Plain(Bytes),
    /// A line that starts with the fence.
    Fenced(Bytes),
}

#[derive(Default)]
pub struct Lines {
    /// The start of a line that may yet be a directive. Nothing else is ever held back.
    held: BytesMut,
    inside_plain_line: bool,
}

impl Lines {
    /// Takes the next piece off the front of `input`. `None` means that all of it is used up.
    pub fn next(&mut self, input: &mut Bytes) -> Option<Piece> {
        if input.is_empty() {
            return None;
        }
        if !self.inside_plain_line && self.may_be_fenced(input) {
            let room = &input[..input.len().min(MAX_DIRECTIVE - self.held.len())];
            let newline = memchr::memchr(b'\n', room);
            let length = newline.map_or(room.len(), |at| at + 1);
            self.held.extend_from_slice(&input.split_to(length));
            if newline.is_none() && self.held.len() < MAX_DIRECTIVE {
                return None;
            }
            self.inside_plain_line = newline.is_none();
            return self.flush();
        }
        if !self.held.is_empty() {
            self.inside_plain_line = true;
            return self.flush();
        }
        let length = memchr::memmem::find(input, b"\n@").map_or(input.len(), |at| at + 1);
        let plain = input.split_to(length);
        self.inside_plain_line = !plain.ends_with(b"\n");
        Some(Piece::Plain(plain))
    }

    /// Gives up what is held, as at the end of the stream.
    pub fn flush(&mut self) -> Option<Piece> {
        match self.held.split().freeze() {
            line if line.is_empty() => None,
            line if line.starts_with(FENCE.as_bytes()) => Some(Piece::Fenced(line)),
            line => Some(Piece::Plain(line)),
        }
    }

    fn may_be_fenced(&self, input: &[u8]) -> bool {
        self.held.iter().chain(input).zip(FENCE.as_bytes()).all(|(ours, fence)| ours == fence)
    }
}
