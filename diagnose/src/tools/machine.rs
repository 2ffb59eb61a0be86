//! The machine's own troubles, and time limits. Any program may be the one that reports them.

use super::Tool;
use crate::Kind;
use crate::cause::{Cause, Weight};
use crate::cursor::At;
use crate::pattern::Pattern;
use crate::text::pattern;

pub(super) const TOOL: Tool = Tool {
    words: &[
        "rror",
        "RROR",
        "ailed",
        "atal",
        "imeout",
        "imed out",
        "xceed",
        "TIME LIMIT",
        "took longer",
        "no output",
        " space",
        "of memory",
        "of Memory",
        "te memory",
        "xhausted",
        "illed",
        "ignal",
        "not found",
        "not recognized",
        "No such",
        "resolve",
        "onnect",
        "nreachable",
        "o device",
        "e device",
    ],
    read,
};

fn read(at: At) -> Option<Cause> {
    let text = at.text();
    let (kind, weight, found) = shapes()
        .into_iter()
        .filter(|(_, _, shape)| at.may_match(shape))
        .find_map(|(kind, weight, shape)| Some((kind, weight, shape.find(text)?)))?;
    // A warning was survived, and a test may compare any text.
    if at.is(pattern!(
        r#"(?i-u:\bwarning\b ?:|^warn|\bretrying\b)|^(?:E +)?(?:assert |AssertionError|Which is:|Expected"#
        r#"|Actual:|left:|right:|")"#
    )) {
        return None;
    }
    let cause = at.cause(kind, text).weighing(weight);
    // Which file met the full disk or which host was down is chance, but which command is missing is not.
    let is_general = weight != Weight::Complaint;
    Some(Cause { essence: is_general.then(|| found.as_str().to_owned()), ..cause })
}

fn shapes() -> [(Kind, Weight, &'static Pattern); 8] {
    let timeout = pattern!(
        r"^command timed out: |timeout: sending signal|Reached timeout of|exceeded the maximum execution time"
        r"|(?:[Tt]he action|Build|[Jj]ob|[Ss]tep)(?: '.*')? (?:has )?timed out|execution took longer than"
        r"|Too long with no output"
        r"|DUE TO TIME LIMIT|TimeoutExpired: |Failed: Timeout |^\++ Timeout \++$|panic: test timed out"
        r"|CPU time limit exceeded"
    );
    let disk = pattern!(
        r"(?i-u)no space left on device|not enough space (?:in the file system|on the disk)"
        r"|disk quota exceeded|out of disk space"
    );
    let memory = pattern!(
        r"(?i-u:out of memory|cannot allocate memory|memory exhausted|out of heap space)|std::bad_alloc|\bMemoryError\b"
        r"|memory allocation of \d+ bytes failed|OutOfMemory|OUT_OF_(?:HOST_|DEVICE_)?MEMORY|cudaErrorMemoryAllocation"
    );
    let killed = pattern!(
        r"Killed signal terminated program|Killed \(program |terminated with signal 9\b"
        r"|unable to execute command: Killed"
        r"|^Killed(?:: 9)?$|\b\d+ Killed\b|signal: 9, SIGKILL|SIGKILL: 9|oom[-_]kill|OOMKilled"
    );
    let no_gpu = pattern!(
        r"Unable to determine the device handle for|Failed to initialize NVML|No devices were found"
        r"|NVIDIA-SMI has failed"
        r"|No device of requested type|no (?:CUDA|ROCm)-capable device|CUDA_ERROR_NO_DEVICE|(?:cuda|hip)ErrorNoDevice"
        r"|CUDA driver version is insufficient|No (?:CUDA|HIP) GPUs are available|Found no NVIDIA driver"
        r"|Unable to open /dev/kfd"
    );
    let network = pattern!(
        r"(?i-u)could(?: not|n't) resolve (?:host|proxy)|temporary failure (?:in name resolution|resolving)"
        r"|failed to connect to"
        r"|unable to (?:connect to|resolve host)|could(?: not|n't) connect to|name or service not known"
        r"|network is unreachable"
        r"|connection (?:refused|reset by peer|timed out)|no route to host|RPC failed;|fatal: early EOF"
        r"|remote end hung up"
        r"|returned error: 5\d\d|HTTP Error 5\d\d|gnutls_handshake\(\) failed|GnuTLS recv error"
        r"|failure when receiving data"
    );
    let missing_command = pattern!(
        r"command not found|^\S*(?:sh|\.sh): (?:(?:line )?\d+: )?(?:exec: )?[^:]+: not found$"
        r"|^\S+: \d+: [^:]+: not found$"
        r"|is not recognized as (?:an internal or external command|(?:the|a) name of a cmdlet)"
        r"|executable file not found in"
        r"|^\S*(?:env|g?make(?:\[\d+\])?): [^\s:]+: (?:No such file or directory|Command not found)"
        r"|linker `.*` not found"
    );
    let late = pattern!(
        r"(?i-u:timed out after \d|timeout (?:of [\w. ]+ )?(?:exceeded|expired)|deadline exceeded)|\bTimeoutError\b"
    );
    [
        (Kind::Timeout, Weight::Firm, timeout),
        (Kind::Infra, Weight::Firm, disk),
        (Kind::Infra, Weight::Firm, memory),
        (Kind::Infra, Weight::Firm, killed),
        (Kind::Infra, Weight::Firm, no_gpu),
        (Kind::Infra, Weight::Hint, network),
        (Kind::Infra, Weight::Complaint, missing_command),
        (Kind::Timeout, Weight::Hint, late),
    ]
}
