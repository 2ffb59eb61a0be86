//! Which differences change a signature, and which do not.

use buildwright_diagnose::{Exit, Setting, Signature};

use crate::{diagnose, diagnose_with, lit_failure, only};

fn of(log: &str) -> Signature {
    only(diagnose(log)).signature
}

fn in_test(output: &str) -> String {
    lit_failure("S :: t", "run", output)
}

#[test]
fn one_cause_keeps_its_signature() {
    let asan = |pid: u32, address: &str, line: u32| {
        format!(
            "=={pid}==ERROR: AddressSanitizer: heap-use-after-free on address {address}\n    #0 {address} in visit /w{pid}/a.c:{line}\n\
             SUMMARY: AddressSanitizer: heap-use-after-free /w{pid}/a.c:{line}:1 in visit\n"
        )
    };
    let pairs = [
        ("FAILED: a.o\ncc\n/w/1/src/x.h:3:9: error: no ‘n’\n    3 | n++;\n".into(), "FAILED: b.o\ncc\n../x.h:40:2: error: no 'n'\r\n   40 |   n++;\r\n".into()),
        (asan(12, "0x6020", 5), asan(977, "0x7f0012345678", 8)),
        ("ld.lld: error: /tmp/a-0c12ef.o: bad relocation".into(), "ld.lld: error: /var/t/a-99ab01.o: bad relocation".into()),
        ("/tmp/ccA1b2C3.s:9: Error: bad operand".into(), "/tmp/ccZZ90xy.s:12: Error: bad operand".into()),
        (
            "Memory access fault by GPU node-2 (Agent handle: 0x38b6960) on address 0x1000. Reason: Page not present".into(),
            "Memory access fault by GPU node-4 (Agent handle: 0x5640a8bb1980) on address (nil). Reason: Page not present".into(),
        ),
        (
            "fatal: unable to access 'https://a.example/k.git/': Failed to connect to a.example port 443 after 3 ms".into(),
            "fatal: unable to access 'https://b.example/k.git/': Failed to connect to b.example port 80 after 2101 ms".into(),
        ),
        ("cc1plus: out of memory allocating 12 bytes".into(), "cc1plus: out of memory allocating 65536 bytes".into()),
        (in_test("worker pid=41 failed after 1.25 s in /w/1/out"), in_test("worker pid=7 failed after 30 ms in /home/b/out")),
        (lit_failure("U :: ./Tests/0/2", "run", "a: a.c:1: f: Assertion `x' failed."), lit_failure("U :: ./Tests/9/64", "run", "a: a.c:2: f: Assertion `x' failed.")),
        (lit_failure("S :: t", "/w/1/bin/opt -I/w/1/inc >/w/1/o", ""), lit_failure("S :: t", "/b/bin/opt -I/b/inc >/b/o", "")),
        (in_test("bad 000001F3A2B4C5D0 after 1m3.2s"), in_test("bad 0000020B11C4E7A0 after 59.1s")),
        (in_test("no /tmp/k.Ab12Cd or k-1a2b3c at localhost:4012"), in_test("no /tmp/k.Zz99Xy or k-9f8e7d at localhost:51234")),
        ("/tmp/tmpxft_00001ee3_00000000-9_k.ii(1): error: no".into(), "/tmp/tmpxft_00007fe7_00000000-13_k.ii(1): error: no".into()),
        ("LLVM ERROR: Cannot select: 0x8a4f010: i64".into(), "LLVM ERROR: Cannot select: 0x55d1c2a3b4c0: i64".into()),
        ("test a.rs - f (line 3) ... FAILED".into(), "test a.rs - f (line 9) ... FAILED".into()),
        (
            "CMake Error at a.cmake:3 (message):\n  No /w/x.h is\n  here. Try again.".into(),
            "CMake Error at a.cmake:3 (message):\n  No\n  /far/longer/x.h is here.\n  Try again.".into(),
        ),
    ];
    for (one, other) in pairs {
        assert_eq!(of(&one), of(&other), "{one}\n{other}");
    }
}

#[test]
fn different_causes_differ_even_in_one_test() {
    let check = |text: &str| {
        in_test(&format!(
            "t.ll:4:1: error: CHECK: expected string not found in input\n; CHECK: {text}\n  ^"
        ))
    };
    let after_match =
        |input: &str| check(&format!("ret\n ^\n<stdin>:7:9: note: scanning from here\n{input}"));
    let gtest = |value: u32| {
        format!(
            "[ RUN      ] A.B\na.cc:4: Failure\nExpected equality:\n  f()\n    Which is: {value}\n[  FAILED  ] A.B\n"
        )
    };
    let logs = [
        check("mul i32 %x, 8"),
        check("mul i32 %x, 9"),
        check("mul i32 %x, 9").replace("S :: t", "S :: u"),
        check("fmov v0.4s"),
        check("fmov v0.2s"),
        after_match("define @f() {"),
        after_match("define @g() {"),
        in_test("expected 0x3FF0000000000000"),
        in_test("expected 0x4000000000000000"),
        "a.c:1:1: error: 'x/c.h' not found\n    1 | #include \"x/c.h\"\n".into(),
        "a.c:1:1: error: 'y/c.h' not found\n    1 | #include \"y/c.h\"\n".into(),
        in_test("expected 0x10, got 3"),
        in_test("expected 0x20, got 3"),
        lit_failure("S :: t", "grep a f", ""),
        lit_failure("S :: t", "grep b f", ""),
        gtest(1),
        gtest(2),
        "a.c:1:1: error: expected ';'\n    1 | f()\n".into(),
        "a.c:9:1: error: expected ';'\n    9 | g()\n".into(),
        "b.c:9:1: error: expected ';'\n    9 | g()\n".into(),
        "ld.lld: error: undefined symbol: f".into(),
        "ld.lld: error: undefined symbol: g".into(),
        "sh: 1: bison: not found".into(),
        "sh: 1: flex: not found".into(),
        "FAILED: x\nfalse\n".into(),
        "FAILED: y\nfalse\n".into(),
    ];
    for (index, log) in logs.iter().enumerate() {
        assert_eq!(logs[..index].iter().find(|other| of(other) == of(log)), None, "{log}");
    }
}

#[test]
fn a_workspace_with_a_space_in_its_name_changes_nothing() {
    let signature = |workspace: &str| {
        let setting = Setting { workspace: Some(workspace.to_owned()), ..Setting::default() };
        let log = format!("ld.lld: error: {workspace}/lib/a.o: bad relocation\n");
        only(diagnose_with(log, setting, Exit::Unknown)).signature
    };
    assert_eq!(signature("/home/a b/w"), signature("/w"));
}

#[test]
fn a_signature_says_when_it_is_weak() {
    assert!(
        of("FAILED: x\nfalse\n").weak
            && of("FAIL: S :: t (1 of 1)\n").weak
            && of("Segmentation fault\n").weak
    );
    assert!(!of("a.c:1:1: error: no\n").weak && !of(&in_test("got 3")).weak);
}

#[test]
fn a_named_test_and_its_failing_command_are_not_weak() {
    assert!(!of(&lit_failure("S :: t", "false", "")).weak);
    assert!(!of(&lit_failure("S :: t", "test -f /w/x", "")).weak);
    let ctest = |name| of(&format!("1/1 Test #1: {name} ...***Failed    0.01 sec\n\n"));
    assert!(!ctest("a").weak && ctest("a") != ctest("b"));
}

#[test]
fn a_link_error_is_the_same_whichever_target_it_strikes() {
    for error in [
        "ld.lld: error: undefined symbol: opt",
        "ld.lld: error: failed to write to the output file 'TARGET': Text file busy",
        "/usr/bin/ld: cannot open output file TARGET: Text file busy",
        "LINK : fatal error LNK1104: cannot open file 'TARGET.exe'",
        "/usr/bin/ld: lib/libz.a: error adding symbols: file format not recognized",
        "clang: error: linker command failed with exit code 1 (use -v to see invocation)",
    ] {
        let at = |target| {
            of(&format!("FAILED: TARGET\ncc -o TARGET\n{error}\n").replace("TARGET", target))
        };
        assert_eq!(at("bin/opt"), at("bin/llc"), "{error}");
    }
}

/// If this has to change, so does the version.
#[test]
fn signatures_are_the_same_in_every_release() {
    assert_eq!(of("a.c:1:1: error: no\n").key, "v1:b441ffc97cbc5402c701f98e");
}
