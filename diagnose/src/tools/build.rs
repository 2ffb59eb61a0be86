//! Build tools that cannot make sense of what they were asked to build.

use super::Tool;
use crate::Kind;
use crate::cause::{Cause, Weight};
use crate::cursor::At;
use crate::text::pattern;

pub(super) const TOOL: Tool = Tool { words: &["rror", "*** "], read };

fn read(at: At) -> Option<Cause> {
    let shapes = [
        pattern!(r"^ninja: error: (?:(?<file>\S+\.ninja):(?<line>\d+): )?(?<message>.*)"),
        pattern!(
            r"^\S*make(?:\.exe)?(?:\[\d+\])?: \*\*\* (?<message>No (?:rule to make|targets).*?)(?:\.  Stop)?\.?$"
        ),
        pattern!(r"^(?<file>[^\s:]+):(?<line>\d+): \*\*\* (?<message>.*?)\.  ?Stop\.$"),
        pattern!(
            r"(?:NMAKE : fatal error U1073|error MSB(?:1009|4057|4019|8020|8036)): (?<message>.*)"
        ),
        pattern!(
            r"^error: (?<message>(?:failed to (?:parse|load) manifest|no matching package"
            r"|failed to select a version).*)"
        ),
    ];
    let found = shapes.iter().find_map(|shape| at.captures(shape))?;
    // CMake has already said why.
    if found["message"].starts_with("rebuilding '") {
        return Some(at.cause(Kind::Configure, at.text()).weighing(Weight::Echo));
    }
    let needed_by =
        at.captures(pattern!(r"needed by [`'‘](.+?)['’]")).map(|found| found[1].to_owned());
    Some(Cause {
        subject: needed_by,
        ..at.cause(Kind::Configure, &found["message"]).placed(&found)
    })
}
