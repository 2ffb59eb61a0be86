//! Any other program that says `error:` or the like.

use super::Tool;
use crate::Kind;
use crate::cause::{Cause, Weight};
use crate::cursor::At;
use crate::text::pattern;

pub(super) const TOOL: Tool =
    Tool { words: &["rror", "RROR", "atal", "FATAL", "No such", "denied"], read };

fn read(at: At) -> Option<Cause> {
    if at.is(pattern!(r"(?i-u)\b(?:warning|note|info|debug)\b ?[:\]]")) {
        return None;
    }
    let error = pattern!(
        r"^(?:\S+ ?: ){0,3}\[?(?:fatal error|error|Error|ERROR|fatal|Fatal|FATAL|FATAL ERROR|\w+Error|E)"
        r"(?:\]:?|:) +\S|^ERROR STOP"
    );
    let weight = match () {
        () if at.is(error) => Weight::Hint,
        () if at.is(pattern!(r": (?:No such file or directory|Permission denied)$")) => {
            Weight::Complaint
        }
        () => return None,
    };
    let cause = at.cause(Kind::Script, at.text()).weighing(weight);
    Some(cause.followed_by(at.details(8)))
}
