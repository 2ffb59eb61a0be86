//! A cause in the log's own words, within the limits of a comment.

use crate::cause::{Cause, MAX_LINES};
use crate::line::Line;
use crate::paths::Paths;
use crate::text::shorten;

const MAX_BYTES: usize = 1800;
const MAX_ANCHOR_BYTES: usize = 800;
const MAX_LINE_BYTES: usize = 300;

pub(crate) fn excerpt(cause: &Cause, paths: &Paths) -> String {
    let shown = |line: &Line, limit| shorten(&paths.shown(&line.text), limit).into_owned();
    let anchor = shown(&cause.anchor, MAX_ANCHOR_BYTES);
    let mut room = Room { lines: MAX_LINES - 1, bytes: MAX_BYTES - anchor.len() };
    let mut fit = |lines: &mut dyn Iterator<Item = &Line>, spared: Room| -> Vec<String> {
        let is_new = |line: &&Line| {
            !line.is_blank()
                && (line.number, &line.text) != (cause.anchor.number, &cause.anchor.text)
        };
        let lines = lines.filter(is_new).map(|line| shown(line, MAX_LINE_BYTES));
        lines.take_while(|line| room.take(line, spared)).collect()
    };
    // What follows the anchor continues it, so what precedes it leaves room for that.
    let spared = Room {
        lines: cause.after.len().min(18),
        bytes: cause.after.iter().map(|line| line.text.len() + 1).sum::<usize>().min(900),
    };
    // The first line is the runner's announcement. Of the others, the nearest say most.
    let (first, others) = cause.before.split_at(cause.before.len().min(1));
    let mut lines = fit(&mut first.iter(), Room::default());
    lines.extend(fit(&mut others.iter().rev(), spared).into_iter().rev());
    lines.push(anchor);
    lines.extend(fit(&mut cause.after.iter(), Room::default()));

    let indent = lines
        .iter()
        .map(|line| line.bytes().take_while(|&byte| byte == b' ').count())
        .min()
        .unwrap_or(0);
    lines.iter().map(|line| &line[indent..]).collect::<Vec<_>>().join("\n")
}

#[derive(Clone, Copy, Default)]
struct Room {
    lines: usize,
    bytes: usize,
}

impl Room {
    fn take(&mut self, line: &str, spared: Self) -> bool {
        let fits = self.lines > spared.lines && self.bytes > spared.bytes + line.len();
        if fits {
            self.lines -= 1;
            self.bytes -= line.len() + 1;
        }
        fits
    }
}
