//! What people read. The snapshots are the reports themselves.

mod hostile;
mod notices;
mod postmerge;
mod premerge;
mod statuses;

use diagnose::{Counts, Failure, Kind, Signature};
use insta::assert_snapshot;
use protocol::{BuildId, CommitHash};

use super::*;
use crate::build::{Cause, Commit};
use crate::config;
use crate::incident::{IncidentId, Proof};
use crate::pull::{Head, HeadId, PullRequestNumber};
use crate::standing::Standing;
use crate::testing::hash;

const COMMIT: &str = "1a2b3c4d5e6f708192a3b4c5d6e7f8091a2b3c4d";
const DASHBOARD: &str = "https://lab.example.org/buildwright/";
const PAGES: &str = "https://github.com/llvm/llvm-project/";

fn with_links<T>(render: impl FnOnce(&Links<'_>) -> T) -> T {
    let forge = "{kind: github, repo: llvm/llvm-project, token: {env: TOKEN}}";
    let yaml = format!("repositories: {{llvm: {{url: /r, forge: {forge}}}}}\nbuilders: {{}}");
    let config = config::from_text(&yaml).unwrap();
    let forge = config.repositories["llvm"].forge.as_ref();
    render(&Links { dashboard: &DASHBOARD.parse().unwrap(), forge })
}

fn culprit() -> CommitHash {
    COMMIT.parse().unwrap()
}

fn commit(hash: CommitHash, subject: &str) -> Commit {
    Commit {
        hash,
        author: "An Author".to_owned(),
        author_email: "author@example.org".to_owned(),
        subject: subject.to_owned(),
        committed_at: jiff::Timestamp::UNIX_EPOCH,
    }
}

fn head() -> Head {
    Head {
        id: HeadId(1),
        repository: "llvm".parse().unwrap(),
        pull_request: PullRequestNumber(180_113),
        cause: Cause::PullRequest,
        commit: culprit(),
        base_branch: "main".to_owned(),
        base_commit: hash(0xba),
        conflicts: Vec::new(),
        deferred: Vec::new(),
        ended: None,
        outdated_base: None,
    }
}

fn row(builder: &str, build: i64, standing: Standing, findings: Vec<Finding>) -> Row {
    let failed = findings.iter().filter(|one| one.failure.kind == Kind::Test).count() as u64;
    let has_run = matches!(standing, Standing::Passed | Standing::Excused | Standing::Failed);
    let counts = has_run.then_some(Counts { passed: 60_164, failed, skipped: 1_424 });
    Row {
        builder: builder.parse().unwrap(),
        build: Some(BuildId(build)),
        standing,
        counts,
        findings,
    }
}

fn judged(finding: Finding, verdict: Verdict, summary: &str, builds: &[i64]) -> Finding {
    let builds = builds.iter().copied().map(BuildId).collect();
    Finding { verdict, evidence: Some(Evidence { summary: summary.to_owned(), builds }), ..finding }
}

fn accusation(breakages: Vec<Breakage>) -> Accusation {
    let proof = Proof::Probes { suspects: 14, reverted: Vec::new() };
    Accusation {
        incident: IncidentId(7),
        proof,
        is_provisional: false,
        fate: Fate::Broken,
        breakages,
    }
}

fn breakage(builder: &str, build: i64, findings: Vec<Finding>) -> Breakage {
    Breakage {
        builder: builder.parse().unwrap(),
        build: BuildId(build),
        worker: "power-9".parse().unwrap(),
        tryable: false,
        findings,
    }
}

fn finding(kind: Kind, subject: &str, file: &str, message: &str) -> Finding {
    let failure = Failure {
        kind,
        subject: Some(subject.to_owned()),
        file: Some(file.to_owned()),
        line: Some(321),
        in_checkout: true,
        message: message.to_owned(),
        excerpt: format!("{file}:321:14: error: {message}\n  321 |     Use(std::move(Take()));"),
        signature: Signature { key: format!("{subject} {message}"), weak: false },
        causes: vec![message.to_owned()],
        log_line: Some(5210),
        reproduce: None,
    };
    let reproduction = Reproduction {
        checkout: vec!["git clone https://example.org/project.git src".to_owned()],
        earlier_stages: Vec::new(),
        commands: vec!["cmake -S src -B build".to_owned(), "ninja -C build it".to_owned()],
    };
    Finding {
        step: StepNumber(12),
        stage: Some("stage2".to_owned()),
        step_name: "build".to_owned(),
        failure,
        file_changed: false,
        reproduction,
        verdict: Verdict::New,
        evidence: None,
    }
}

fn compile_error() -> Finding {
    let file = "llvm/lib/Transforms/Utils/SplitModuleByCategory.cpp";
    let message = "moving a temporary object prevents copy elision [-Werror,-Wpessimizing-move]";
    Finding { file_changed: true, ..finding(Kind::Compile, "Split.cpp.o", file, message) }
}

fn test_failure(number: usize, file: &str, message: &str) -> Finding {
    finding(Kind::Test, &format!("LLVM :: CodeGen/PowerPC/case-{number}.ll"), file, message)
}

/// With commands as long as those of LLVM's two-stage builders.
fn at_llvm_size(mut finding: Finding) -> Finding {
    let configure = format!("cmake -G Ninja{}", " -DLLVM_ENABLE_SOMETHING=ON".repeat(24));
    let object = "lib/Transforms/Utils/CMakeFiles/LLVMTransformUtils.dir/Split.cpp.o";
    finding.reproduction.earlier_stages = vec![configure.clone(), "ninja install".to_owned()];
    finding.reproduction.commands = vec![configure, format!("ninja -C build/stage2 {object}")];
    finding
}
