//! A tiny CMake project with a lit suite, whose second stage is built by a compiler that the first installs.

const CMAKE: &str = r##"cmake_minimum_required(VERSION 3.20)
project(adder C)
add_executable(adder lib/adder.c)
file(WRITE ${CMAKE_BINARY_DIR}/strict-cc "#!/bin/sh\nexec ${CMAKE_C_COMPILER} -Wall \"$@\"\n")
install(PROGRAMS ${CMAKE_BINARY_DIR}/strict-cc TYPE BIN)
add_custom_target(check-all COMMAND lit -v -Dbuild=${CMAKE_BINARY_DIR} ${CMAKE_SOURCE_DIR}/test DEPENDS adder)
"##;

const LIT: &str = r#"import lit.formats
config.name = "Adder"
config.test_format = lit.formats.ShTest()
config.suffixes = [".test"]
config.test_exec_root = lit_config.params["build"] + "/test"
config.substitutions.append(("%adder", lit_config.params["build"] + "/adder"))
"#;

pub const SOURCE: &str = "#include <stdio.h>

int main(void) {
    printf(\"%d\\n\", 1 + 2);
    return 0;
}
";

pub const FILES: &[(&str, &str)] = &[
    ("CMakeLists.txt", CMAKE),
    ("lib/adder.c", SOURCE),
    ("test/lit.cfg.py", LIT),
    ("test/runs.test", "RUN: %adder\n"),
    ("test/sum.test", "RUN: %adder > %t\nRUN: echo 3 | diff - %t\n"),
];

/// The builder `two-stage`.
pub const BUILDERS: &str = "
builders:
  two-stage:
    triggers: {push: main}
    stages:
      - name: stage1
        steps: [configure, build, {check: check-all}, install]
      - name: stage2
        compiler: {stage: stage1, c: bin/strict-cc, cxx: bin/strict-cc}
        cmake: {defines: {CMAKE_C_FLAGS: -Werror}}
        steps: [configure, build]
";

/// [`SOURCE`] with a mistake that only stage 2 rejects, on line 4.
pub fn with_unused_variable() -> String {
    SOURCE.replace("    printf", "    int spare;\n    printf")
}

/// [`SOURCE`] with a mistake that fails `sum.test`.
pub fn with_wrong_sum() -> String {
    SOURCE.replace("1 + 2", "1 - 2")
}
