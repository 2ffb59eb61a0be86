//! GPUs that fail while they run. One that is not there is the machine's trouble.

use super::Tool;
use crate::Kind;
use crate::cause::Cause;
use crate::cursor::At;
use crate::text::pattern;

pub(super) const TOOL: Tool =
    Tool { words: &["rror", "RROR", "fault", "ailure", "xception"], read };

fn read(at: At) -> Option<Cause> {
    if at.is(pattern!(r"^(?:PI|UR|<\w+>\[ERROR\]:) ?(?:UR )?(?:CUDA|HIP) ERROR:$")) {
        let fields = at.run_after(6, |next| {
            next.is(pattern!(r"^(?:Value|Name|Description|Function|Source Location):"))
        });
        let name = fields.iter().find_map(|line| line.trimmed().strip_prefix("Name:"));
        return Some(at.cause(Kind::Script, name.unwrap_or(at.text())).followed_by(fields));
    }
    let fault = pattern!(
        r#"(?:OFFLOAD ERROR: |(?:AMDGPU|CUDA|"?PluginInterface"?|[Ll]ibomptarget|omptarget) (?:fatal )?error\b"#
        r#"|[Mm]emory access fault by GPU"#
        r"|HW Exception by GPU|HSA_STATUS_ERROR|\bhipError[A-Z]|\bCUDA_ERROR_[A-Z]|\bcudaError[A-Z]|\b(?:UR"
        r"|ZE)_RESULT_ERROR_|\bPI_ERROR_"
        r"|\b(?:HIP|Cuda|NCCL) (?:error|failure)\b)"
    );
    // Compilers and tracebacks quote these names too.
    let is_quoted = at.is(pattern!(r"[:(]\d+\)?: (?:fatal )?(?:error|warning|note)\b"));
    (at.is(fault) && !is_quoted).then(|| {
        let more =
            at.run_after(4, |next| next.is(fault) || next.line().indent() > at.line().indent() + 1);
        let message = pattern!(r"^:\d:\S+ *:\d+ *: \d+ us: (?:\[.*?\] )?").replace(at.text(), "");
        at.cause(Kind::Script, &message)
            .followed_by(more.iter().filter(|line| !line.trimmed().starts_with('#')))
    })
}
