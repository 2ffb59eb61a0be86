//! Plans, their scripts, and the lines that reproduce a failure.

mod pull_requests;

use std::time::Duration;

use insta::assert_snapshot;
use protocol::{Command, Part, Run, TokenHash};

use super::*;
use crate::config::{Worker, from_text};

fn hash(digit: &str) -> CommitHash {
    digit.repeat(40).parse().unwrap()
}

fn job() -> Job {
    Job {
        build: BuildId(7),
        number: BuildNumber(3),
        branch: Some("main".into()),
        commit: Some(hash("a")),
        ..Job::new(Cause::Push)
    }
}

/// Builder `b` has these keys.
fn config(keys: &str) -> Config {
    let repositories = "{r: {url: 'https://user:secret@example.org/r.git'}, tools: {url: /tools}}";
    let keys = keys.replace('\n', "\n    ");
    let yaml =
        format!("repositories: {repositories}\nbuilders:\n  b:\n    repository: r\n    {keys}");
    from_text(&yaml).unwrap_or_else(|report| panic!("{report}"))
}

fn plan_on(config: &Config, job: Job, entry: &Worker) -> Plan {
    plan(config, &config.builders["b"], job, &Host { name: &WorkerName::local(), entry, cpus: 8 })
}

fn worker() -> Worker {
    Worker::with_token(TokenHash::of("token"))
}

pub fn planned(keys: &str) -> Plan {
    plan_on(&config(keys), job(), &worker())
}

fn runs(plan: &Plan) -> impl Iterator<Item = (&Step, &Run)> {
    plan.steps.iter().filter_map(|step| match &step.action {
        Action::Run(run) => Some((step, run)),
        _ => None,
    })
}

/// The commands of builder `b`.
pub fn lines(config: &Config) -> Vec<String> {
    runs(&plan_on(config, job(), &worker())).map(|(step, _)| describe(step)).collect()
}

fn names(plan: &Plan) -> Vec<String> {
    plan.steps
        .iter()
        .map(|step| format!("{}/{}", step.stage.as_deref().unwrap_or_default(), step.name))
        .collect()
}

#[test]
fn each_kind_of_step_has_its_command_folder_and_policy() {
    let plan = planned(
        "steps: [configure, build, build: a b, install, check: [c, d], lit: test/x, run: make, annotated: [./ci.py]]",
    );
    let rows = runs(&plan).map(|(step, run)| {
        format!("{} in {}, {:?}: {}", step.name, run.dir, step.on_failure, describe(step))
    });
    assert_snapshot!(Vec::from_iter(rows).join("\n"), @r#"
    configure in build, Halt: cmake -G Ninja -S src -B build "-DCMAKE_INSTALL_PREFIX=$PWD/install"
    build in build, Halt: cmake --build build -j 8
    build 2 in build, Halt: cmake --build build -j 8 --target a b
    install in build, Halt: cmake --build build -j 8 --target install
    check in build, Continue: cmake --build build -j 8 --target c d -- -k 0
    lit in src, Continue: (cd src && "$(command -v "$OLDPWD/build/bin/llvm-lit" || echo lit)" -v -j 8 test/x)
    run in src, Halt: (cd src && make)
    annotated in build, Halt: (cd build && BUILDBOT_BUILDERNAME=b BUILDBOT_JOBS=8 BUILDBOT_REVISION=aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa TERM=dumb ./ci.py)
    "#);
    assert_eq!(
        lines(&config("cmake: {generator: Unix Makefiles}\nsteps: {check: c}")),
        ["cmake --build build -j 8 --target c -- -k"]
    );
}

const EVERY_STEP_KIND: &str =
    "steps: [configure, build, install, check: c, lit: t, run: make, annotated: [./ci.py]]";

#[test]
fn plan_records_step_kinds() {
    use protocol::StepKind::{Annotated, Build, Check, Configure, Install, Lit, Run};
    let kinds = Vec::from_iter(runs(&planned(EVERY_STEP_KIND)).map(|(_, run)| run.kind));
    assert_eq!(kinds, [Configure, Build, Install, Check, Lit, Run, Annotated]);
}

#[test]
fn test_steps_are_lit_check_and_continue_on_failure() {
    let plan = planned(
        "steps: [build, {check: c, on_failure: halt}, {lit: t, on_failure: warn}, run: lit t, {name: tests, run: x, on_failure: continue}]",
    );
    let test_steps = plan.steps.iter().filter(|step| step.is_test_step());
    assert_eq!(Vec::from_iter(test_steps.map(|step| &step.name)), ["check", "lit", "tests"]);
}

#[test]
fn step_kinds_are_restored_from_the_stored_recipe() {
    let stages =
        "stages: [{name: a, steps: {name: x, build: }}, {name: b, steps: {name: x, lit: t}}]";
    for keys in [EVERY_STEP_KIND, stages] {
        let expected = planned(keys);
        let mut json = serde_json::to_value(&expected).unwrap();
        for step in json["steps"].as_array_mut().unwrap() {
            if let Some(run) = step["action"].get_mut("run") {
                run.as_object_mut().unwrap().remove("kind").unwrap();
            }
        }
        let mut stored: Plan = serde_json::from_value(json).unwrap();
        assert_ne!(stored, expected);

        Basis::new(&config(keys).builders["b"].recipe, &job()).restore_step_kinds(&mut stored);

        assert_eq!(stored, expected);
    }
}

#[test]
fn a_steps_options_reach_the_plan() {
    let plan = planned(
        "timeout: 2h\nsteps: {run: x, name: n, dir: '${{ build }}/d', timeout: 1h, idle_timeout: 90s, on_failure: warn, always: true}",
    );
    let (step, run) = runs(&plan).next().unwrap();
    assert_eq!((step.name.as_str(), run.dir.to_string().as_str()), ("n", "build/d"));
    assert_eq!(
        [plan.timeout, step.timeout],
        [7200, 3600].map(|seconds| Some(Duration::from_secs(seconds)))
    );
    assert_eq!(
        (step.idle_timeout.as_secs(), step.on_failure, step.always),
        (90, OnFailure::Warn, true)
    );
}

#[test]
fn checkouts_and_cleans_come_before_what_needs_them() {
    let config = config(
        "checkout: [{repository: tools}, {submodules: true}, {ref: v1, dir: old}]
stages: [{name: one, steps: install}, {name: two, compiler: one, steps: build}]",
    );
    let extras = extra_checkouts(&config.builders["b"]);
    let plan =
        plan_on(&config, Job { pins: [(extras[1].clone(), hash("b"))].into(), ..job() }, &worker());
    assert_eq!(
        names(&plan),
        [
            "/checkout",
            "/checkout tools",
            "/checkout old",
            "/clean",
            "one/install",
            "two/clean",
            "two/build"
        ]
    );
    assert_snapshot!(Vec::from_iter(plan.steps.iter().map(describe))[..6].join("\n"), @"
    git clone https://example.org/r.git src && git -C src checkout aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa && git -C src submodule update --init --recursive
    git clone /tools tools && git -C tools checkout bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
    git clone https://example.org/r.git old && git -C old checkout v1
    rm -rf build/one install/one build/two install/two
    cmake --build build/one -j 8 --target install
    rm -rf build/two install/two
    ");
}

#[test]
fn clean_covers_cmake_step_directories_but_no_checkout() {
    let list_cleans = |keys: &str| {
        let steps = planned(keys).steps.into_iter();
        let cleans = steps.filter(|step| matches!(step.action, Action::Clean(_)));
        Vec::from_iter(cleans.map(|step| describe(&step)))
    };
    assert_eq!(
        list_cleans(
            "steps: [{configure: , dir: stage1}, {build: , dir: stage1}, {check: c, dir: build/sub}, {build: , dir: src/out}, {run: x, dir: cache}]"
        ),
        ["rm -rf build install stage1"]
    );
    assert_eq!(
        list_cleans("checkout: {dir: work/src}\nsteps: {configure: , dir: .}"),
        [
            "find . -mindepth 1 -maxdepth 1 ! -name work -exec rm -rf {} + && find work -mindepth 1 -maxdepth 1 ! -name src -exec rm -rf {} +"
        ]
    );
    assert_eq!(
        list_cleans(
            "stages: [{name: a, steps: {configure: , dir: one}}, {name: b, compiler: a, steps: [{configure: , dir: two}, {build: , dir: one}]}]"
        ),
        ["rm -rf build/a install/a build/b install/b one two", "rm -rf build/b install/b two"]
    );
}

#[test]
fn a_workspace_is_cleaned_as_the_builder_says_or_on_request() {
    let when = |mode: &str, clean| {
        let plan = plan_on(
            &config(&format!("clean: {mode}\nsteps: build")),
            Job { clean, ..job() },
            &worker(),
        );
        plan.steps.into_iter().find_map(|step| match step.action {
            Action::Clean(clean) => Some(clean.when),
            _ => None,
        })
    };
    assert!(matches!(when("auto", false), Some(CleanWhen::Stale { .. })));
    assert_eq!(when("never", false), None);
    for (mode, asked) in [("always", false), ("auto", true), ("never", true)] {
        assert_eq!(when(mode, asked), Some(CleanWhen::Always));
    }
}

#[test]
fn a_step_keeps_its_name_whichever_others_are_left_out() {
    let config = config(
        "steps: [{run: a, only: push}, run: b, {run: c, name: run 2}, {run: d, name: clean}]",
    );
    let names = |cause| names(&plan_on(&config, Job { cause, ..job() }, &worker()));
    assert_eq!(
        names(Cause::Push),
        ["/checkout", "/clean (built in)", "/run", "/run 3", "/run 2", "/clean"]
    );
    assert_eq!(
        names(Cause::Manual),
        ["/checkout", "/clean (built in)", "/run 3", "/run 2", "/clean"]
    );
}

#[test]
fn jobs_is_the_workers_else_the_builders_else_the_cpus_of_a_slot() {
    let line = |builder: &str, vars: &[(&str, &str)], slots| {
        let vars = vars.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let config = config(&format!(
            "vars: {{x: b, {builder}}}\nsteps: {{run: 'echo ${{{{ jobs }}}} ${{{{ vars.x }}}}', dir: .}}"
        ));
        describe(plan_on(&config, job(), &Worker { vars, slots, ..worker() }).steps.last().unwrap())
    };
    assert_eq!(line("jobs: 5", &[("jobs", "64"), ("x", "w")], 1), "(echo 64 w)");
    assert_eq!(line("jobs: 5", &[], 1), "(echo 5 b)");
    assert_eq!(line("", &[], 2), "(echo 4 b)");
    assert_eq!(line("", &[], 16), "(echo 1 b)");
}

#[test]
fn a_branchs_name_is_only_ever_a_variables_value() {
    let branch = "$(touch x)'`";
    let config = config(
        "steps: [annotated: echo $BUILDBOT_BRANCH, run: [echo, '${{ env.BUILDWRIGHT_BRANCH }}', '${{ env.HOME }}']]",
    );
    let plan = plan_on(&config, Job { branch: Some(branch.into()), ..job() }, &worker());
    let [(_, script), (_, list)] = Vec::from_iter(runs(&plan))[..] else { panic!() };
    assert_eq!(plan.env["BUILDWRIGHT_BRANCH"], branch.into());
    assert_eq!(script.env["BUILDBOT_BRANCH"], branch.into());
    assert_eq!(script.command, Command::Shell("echo $BUILDBOT_BRANCH".into()));
    assert_eq!(
        list.command,
        Command::Exec(vec!["echo".into(), branch.into(), Text(vec![Part::Env("HOME".into())])])
    );
}

#[test]
fn the_digest_changes_with_the_recipe_and_with_nothing_else() {
    let keys = "vars: {x: 1}\nsteps: [build, {run: a, only: push}]";
    let digest = planned(keys).recipe;
    let other_build = Job { cause: Cause::Manual, commit: Some(hash("b")), clean: true, ..job() };
    let other_worker = Worker { vars: [("x".into(), "2".into())].into(), ..worker() };
    assert_eq!(plan_on(&config(keys), other_build, &other_worker).recipe, digest);
    let others = "tags: t\ntimeout: 1h\nartifacts: a\nrules: {pattern: a, kind: infra}";
    assert_eq!(planned(&format!("{others}\n{keys}")).recipe, digest);
    for change in ["env: {A: 1}", "cmake: {defines: {A: 1}}", "checkout: {dir: x}"] {
        assert_ne!(planned(&format!("{change}\n{keys}")).recipe, digest);
    }
}

const STAGED: &str = "env: {CCACHE_DISABLE: 1}
stages:
  - {name: unrelated, steps: [configure, build]}
  - {name: stage1, steps: [configure, build, check: check-all, install]}
  - {name: stage2, compiler: stage1, steps: [configure, build, check: check-all, lit: test, install]}";

fn reproduction(keys: &str, step: &str, narrow: Option<&str>) -> Reproduction {
    let plan = planned(keys);
    reproduce(&plan, names(&plan).iter().position(|name| name == step).unwrap() as u32, narrow)
}

#[test]
fn a_compile_error_is_reproduced_with_only_what_it_needs() {
    let Reproduction { checkout, earlier_stages, commands } =
        reproduction(STAGED, "stage2/build", Some("ninja lib/a.o"));
    assert_snapshot!([checkout, earlier_stages, commands].map(|lines| lines.join("\n")).join("\n--\n"), @r#"
    git clone https://example.org/r.git src && git -C src checkout aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    --
    export CCACHE_DISABLE=1
    cmake -G Ninja -S src -B build/stage1 "-DCMAKE_INSTALL_PREFIX=$PWD/install/stage1"
    cmake --build build/stage1 --target install
    --
    export CC="$PWD/install/stage1/bin/clang" CXX="$PWD/install/stage1/bin/clang++"
    cmake -G Ninja -S src -B build/stage2 "-DCMAKE_INSTALL_PREFIX=$PWD/install/stage2" "-DCMAKE_C_COMPILER=$PWD/install/stage1/bin/clang" "-DCMAKE_CXX_COMPILER=$PWD/install/stage1/bin/clang++"
    (cd build/stage2 && ninja lib/a.o)
    "#);
}

#[test]
fn a_test_is_reproduced_through_the_step_that_builds_what_it_needs() {
    let last = |step, narrow| reproduction(STAGED, step, Some(narrow)).commands[3..].join("\n");
    let filtered = "LIT_FILTER='a\\.c$' lit -v test";
    assert_snapshot!(last("stage2/check", filtered), @r"LIT_FILTER='a\.c$' LIT_OPTS=--allow-empty-runs cmake --build build/stage2 --target check-all");
    assert_snapshot!(last("stage2/lit", filtered), @r#"
    lit="$PWD/build/stage2/bin/llvm-lit"; [ -x "$lit" ] || lit=lit
    (cd src && "$lit" -v test --filter 'a\.c$')
    "#);
    assert_snapshot!(last("stage2/check", "unit/Tests --gtest_filter=A.b"), @"
    LIT_FILTER='^$' LIT_OPTS=--allow-empty-runs cmake --build build/stage2 --target check-all
    (cd build/stage2 && unit/Tests --gtest_filter=A.b)
    ");
    assert_snapshot!(last("stage2/check", "ctest -R a"), @"
    cmake --build build/stage2 --target check-all
    (cd build/stage2 && ctest -R a)
    ");
}

#[test]
fn a_plain_call_of_ctest_gives_way_to_the_one_test() {
    let commands = |run: &str| {
        let keys = format!("steps: {{name: s, run: {run}}}");
        reproduction(&keys, "/s", Some("ctest -R a")).commands
    };
    for run in ["'ctest --output-on-failure --no-tests=error -j ${{ jobs }}'", "[ctest, -j4]"] {
        assert_eq!(commands(run), ["(cd src && ctest -R a)"], "{run}");
    }
    for run in ["ctest -C Release", "ctest --test-dir out", "make && ctest"] {
        let line = commands(run).concat();
        assert!(line.contains(run) && !line.contains("-R a"), "{line}");
    }
}

fn narrowest_in(log: &str) -> Option<String> {
    let mut diagnoser = diagnose::Diagnoser::new(diagnose::Setting::default());
    diagnoser.feed(log.as_bytes());
    narrowest(&diagnoser.finish(diagnose::Exit::Unknown).failures[0])
}

#[test]
fn a_googletest_case_under_lit_is_named_even_inside_a_script() {
    let narrow = narrowest_in(
        "FAIL: U :: ./ATests/0/2 (1 of 2)
******************** TEST 'U :: ./ATests/0/2' FAILED ********************
Script:
--
/w/build/ATests --gtest_filter=A.b
--
a.cpp:3: Failure
Failed

********************
",
    );
    let commands = reproduction("steps: {annotated: ./ci.py}", "/annotated", narrow.as_deref());
    let line = commands.commands.concat();
    let words = shlex::split(&line).unwrap();
    assert!(words.contains(&"GTEST_FILTER=A.b".into()), "{line}");
    let options = r"LIT_OPTS=--allow-empty-runs '--filter=^U :: \./ATests/'";
    assert!(words.contains(&options.into()), "{line}");
}

#[test]
fn a_lit_test_is_named_whatever_ran_it_and_keeps_the_builders_options() {
    let narrow = narrowest_in("FAIL: S :: a+b.c (1 of 1)\n");
    let last = |step: &str| {
        let keys = format!("env: {{LIT_OPTS: -Dgpu=1}}\nsteps: {{name: s, {step}}}");
        reproduction(&keys, "/s", narrow.as_deref()).commands.pop().unwrap()
    };
    assert_snapshot!(last("lit: test"), @r#"(cd src && "$lit" -v test --filter '^S :: a[+]b[.]c$')"#);
    let variables = "LIT_FILTER='^S :: a[+]b[.]c$' LIT_OPTS='-Dgpu=1 --allow-empty-runs' ";
    assert!(last("check: all").contains(variables), "{}", last("check: all"));
    // A script may replace `LIT_OPTS`, and then no filter may remain.
    for step in ["run: make test", "run: [./ci.sh]", "annotated: ./ci.py"] {
        let line = last(step);
        let options = "LIT_OPTS=-Dgpu=1 --allow-empty-runs '--filter=^S :: a[+]b[.]c$'";
        assert!(shlex::split(&line).unwrap().contains(&options.into()), "{line}");
        assert!(!line.contains("LIT_FILTER"), "{line}");
    }
}

#[test]
fn a_script_is_reproduced_whole_with_the_variables_that_it_reads() {
    let commands = reproduction(
        "steps: {annotated: ../src/ci $BUILDWRIGHT_CAUSE}",
        "/annotated",
        Some("ninja a.o"),
    )
    .commands;
    assert_snapshot!(commands.join("\n"), @"
    export BUILDWRIGHT_CAUSE=push
    (mkdir -p build && cd build && BUILDBOT_BUILDERNAME=b BUILDBOT_REVISION=aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa bash -e -o pipefail -c '../src/ci $BUILDWRIGHT_CAUSE')
    ");
}

#[test]
fn string_command_is_rendered_with_its_shell() {
    let config = config(
        "steps:
  - run: make -C ${{ build }}
  - run: lit test | tee ${{ build }}/log
  - run: test a == a
  - {run: a | b, shell: sh}
  - {run: 'Get-Item ${{ build }}', shell: pwsh}",
    );
    assert_snapshot!(lines(&config).join("\n"), @r#"
    (cd src && make -C "$OLDPWD/build")
    (cd src && workspace="$OLDPWD" bash -e -o pipefail -c 'lit test | tee "$workspace/build"/log')
    (cd src && bash -e -o pipefail -c 'test a == a')
    (cd src && sh -e -c 'a | b')
    (cd src && pwsh -NoProfile -NonInteractive -Command "\$ErrorActionPreference = 'Stop'; \$PSNativeCommandUseErrorActionPreference = \$true; Get-Item $OLDPWD/build
    if (Test-Path variable:LASTEXITCODE) { exit \$LASTEXITCODE }")
    "#);
}

#[test]
fn windows_builder_is_reproduced_with_a_batch_file() {
    let line = lines(&config("needs: {os: windows}\nsteps: {run: 'dir ${{ build }}'}")).concat();
    assert!(line.starts_with(r#"(cd src && BUILDWRIGHT_PATH_1="$OLDPWD/build" sh -c "#), "{line}");
    assert!(line.contains(r#" 'dir "%BUILDWRIGHT_PATH_1%"' '@if %errorlevel% neq 0 "#), "{line}");
}

#[test]
fn recipe_stored_without_a_shell_keeps_the_system_shell() {
    let mut config = config("steps: {run: a | b}");
    let recipe = &mut config.builders["b"].recipe;
    let expected_digest = recipe.digest();
    let mut json = serde_json::to_value(&*recipe).unwrap();
    json["stages"][0]["steps"][0].as_object_mut().unwrap().remove("shell").unwrap();
    *recipe = serde_json::from_value(json).unwrap();

    let plan = plan_on(&config, job(), &worker());

    assert_eq!(runs(&plan).next().unwrap().1.shell, protocol::Shell::System);
    assert_eq!(plan.recipe, expected_digest);
}

#[test]
fn a_failed_checkout_is_reproduced_by_the_checkout_alone() {
    let reproduction = reproduction(STAGED, "/checkout", None);
    assert_eq!((reproduction.checkout.len(), reproduction.commands.len()), (1, 0));
}

fn upstream() -> Vec<Upstream> {
    let archive = Archive { size: 1, sha256: "0".repeat(64) };
    vec![Upstream { builder: "compile".parse().unwrap(), build: BuildId(5), archive }]
}

#[test]
fn artifacts_are_unpacked_after_the_clean_and_kept_last_but_not_for_a_working_tree() {
    let mut config = config("artifacts: install\nstages: {name: s, steps: build}");
    config.server.limits.artifacts = 9;
    let job = |folder| Job { upstream: upstream(), folder, ..job() };
    let plan = plan_on(&config, job(None), &worker());
    assert_eq!(names(&plan), ["/checkout", "/clean", "/unpack compile", "s/build", "/artifacts"]);
    let keep = Action::Artifacts(Artifacts::Keep { globs: vec!["install".into()], largest: 9 });
    assert_eq!((&plan.steps[4].action, plan.steps[4].always), (&keep, true));
    let Action::Checkout(checkout) = &plan.steps[0].action else { panic!() };
    assert_eq!(checkout.repository.as_deref(), Some("r"));
    let here = plan_on(&config, job(Some("/tree".into())), &worker());
    assert_eq!(names(&here), ["/checkout", "/clean", "s/build"]);
}

#[test]
fn a_reproduction_fetches_the_artifacts_that_the_build_was_given() {
    let mut config = config("steps: {run: test}");
    let fetch = |config: &Config| {
        let plan = plan_on(config, Job { upstream: upstream(), ..job() }, &worker());
        reproduce(&plan, 3, None).checkout.remove(1)
    };
    assert_snapshot!(fetch(&config), @r#"curl -fsSL "${BUILDWRIGHT_URL:?}/api/v1/builds/5/artifacts" | tar --zstd -xf -"#);
    config.server.url = "https://example.org/ci/".parse().ok();
    assert_snapshot!(fetch(&config), @"curl -fsSL https://example.org/ci/api/v1/builds/5/artifacts | tar --zstd -xf -");
}

#[test]
fn a_plan_asks_only_for_the_capabilities_that_its_builder_needs() {
    let needs = |keys| Vec::from_iter(planned(keys).capabilities.into_iter().map(|name| name.0));
    assert_eq!(needs("steps: [check: a, lit: b, run: [c]]"), [""; 0]);
    assert_eq!(
        needs(
            "artifacts: a\nsteps: [{run: a, export_env: true, only: cron}, {run: b, results: x}]"
        ),
        ["artifacts", "export_env", "results", "shell"]
    );
}

#[test]
fn lit_is_asked_for_results_unless_the_step_names_its_own() {
    let plan =
        planned("steps: [check: a, lit: b, run: c, {check: d, results: '${{ build }}/*.xml'}]");
    assert_eq!(
        Vec::from_iter(runs(&plan).map(|(_, run)| run.lit_results)),
        [true, true, false, false]
    );
    let glob = Text(vec![Part::Path("build".parse().unwrap()), Part::Literal("/*.xml".into())]);
    assert_eq!(runs(&plan).last().unwrap().1.results, [glob]);
}

#[test]
fn reserved_devices_are_named_to_their_runtime_whatever_the_builder_sets() {
    let config = config(
        "env: {CUDA_VISIBLE_DEVICES: 7}\nsteps: [run: a, {run: b, env: {ROCR_VISIBLE_DEVICES: 8}}]",
    );
    let plan = |vendor: &str| {
        let gpu = |id: &str| Gpu { id: id.into(), vendor: vendor.into(), ..Gpu::default() };
        plan_on(&config, Job { gpus: vec![gpu("1"), gpu("3")], ..job() }, &worker())
    };
    let seen = |vendor| {
        let mut plan = plan(vendor);
        let own = runs(&plan).last().unwrap().1.env.clone();
        plan.env.extend(own);
        devices::VARIABLES.map(|name| plan.env.get(name).and_then(literal).unwrap_or("-")).join(" ")
    };
    assert_eq!(seen("nvidia"), "1,3 PCI_BUS_ID 8");
    assert_eq!(seen("amd"), "7 - 1,3");
    assert_eq!(seen(""), "1,3 PCI_BUS_ID 1,3");
    assert_eq!(reproduce(&plan("nvidia"), 2, None).commands, ["(cd src && a)"]);
}

#[test]
fn a_tag_is_named_to_the_steps() {
    let plan = plan_on(&config("steps: build"), Job { tag: Some("v1".into()), ..job() }, &worker());
    assert_eq!(plan.env["BUILDWRIGHT_TAG"], "v1".into());
}

#[test]
fn a_reproduction_first_runs_the_steps_that_export_variables() {
    let keys =
        "steps: [{run: vcvars, export_env: true, on_failure: warn}, {run: cl, export_env: true}]";
    assert_eq!(
        reproduction(keys, "/run 2", None).commands,
        [
            shell::EXPORT_ENV,
            r#"output=$( (cd src && vcvars) ) && export_env "$output""#,
            "(cd src && cl)"
        ]
    );
}
