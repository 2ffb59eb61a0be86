//! Lines that only pass a failure on.

use super::Tool;
use crate::Kind;
use crate::cause::{Cause, Weight};
use crate::cursor::At;
use crate::text::pattern;

pub(super) const TOOL: Tool = Tool {
    words: &["rror", "RROR", "ailed", "FAIL", "exit code", "xited with", "ninja: ", "@@@STEP_"],
    read,
};

fn read(at: At) -> Option<Cause> {
    let linker = pattern!(
        r"linker command failed|ld returned \d+ exit status|error: linking with `.*` failed|error LNK1120"
    );
    let compiler = pattern!(
        r"^\d+ errors? (?:generated|detected in)|^error: (?:could not compile|aborting due to|Semantic errors in)"
        r"|too many errors emitted|assembler command failed|^ERROR: \S+:\d+:\d+:? (?:Compiling"
        r"|C\+\+ compilation of) .* failed"
    );
    let wrapper = pattern!(
        r"^ninja: build stopped|^\*\*\* Error code \d|: \*\*\* \[.*\] \w+ \d+$|^@@@STEP_(?:FAILURE"
        r"|EXCEPTION)@@@|^make: \d{4}-\d{3} |NMAKE : fatal error U1077|\berror MSB(?:3073|3721|6006|8066)"
        r"|^Build FAILED|^Errors while running CTest|^error: (?:\d+ targets?|test|doctest) failed"
        r"|^FAILED: Build did NOT complete"
        r"|(?:[Pp]rocess completed|program finished|Job failed:|[Cc]ommand (?:failed|terminated)|exited) "
        r"(?:with )?exit code:? -?[1-9]"
        r"|^ERROR: \S+:\d+:\d+:? .* failed:? \(|^(?:BUILD FAILED|[Bb]uild failed|Finished: FAILURE)"
        r"|[Ee]xited with (?:code|status) [1-9]"
        r"|^(?:# )?error: command failed with exit status|^FileCheck error: '.*' is empty|did not complete successfully"
    );
    let kind = match () {
        () if at.is(linker) => Kind::Link,
        () if at.is(compiler) => Kind::Compile,
        () if at.text().starts_with("-- Configuring incomplete") => Kind::Configure,
        () if at.is(wrapper) => Kind::Script,
        () => return None,
    };
    Some(at.cause(kind, at.text()).weighing(Weight::Echo))
}
