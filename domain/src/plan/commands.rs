//! The command and the environment of each kind of step.

use std::collections::BTreeMap;

use protocol::{
    Action, Command, CommitHash, Part, Run, SecretId, Shell, Step, Text, WorkspacePath,
};

use super::{DASHBOARD, Host, Job, devices};
use crate::config::recipe::{self, Argument, Stage, StepKind};
use crate::config::{Builder, Config, Secret};

/// What a recipe leaves open, for one build on one worker.
pub struct Values<'a> {
    builder: &'a Builder,
    job: &'a Job,
    host: &'a Host<'a>,
    jobs: String,
    own: BTreeMap<String, String>,
    /// Those of `own` that no `env` overrides, or two builds could share a GPU.
    devices: Vec<String>,
    secrets: BTreeMap<&'a Secret, SecretId>,
}

impl<'a> Values<'a> {
    pub fn new(config: &Config, builder: &'a Builder, job: &'a Job, host: &'a Host<'a>) -> Self {
        let per_slot = (host.cpus / host.entry.slots.max(1)).max(1);
        let own = [
            ("BUILDER", builder.name.to_string()),
            ("BUILD_ID", job.build.to_string()),
            ("WORKER", host.name.to_string()),
            ("COMMIT", job.commit.as_ref().map(CommitHash::to_string).unwrap_or_default()),
            ("CAUSE", job.cause.to_string()),
            ("BRANCH", job.branch.clone().unwrap_or_default()),
        ];
        let own = own.into_iter().chain(job.tag.clone().map(|tag| ("TAG", tag)));
        let own = own.chain(job.pull_request.iter().flat_map(|pull| {
            [("PULL_REQUEST", pull.number.0.to_string()), ("BASE_COMMIT", pull.base.to_string())]
        }));
        let mut own: BTreeMap<_, _> =
            own.map(|(name, value)| (format!("BUILDWRIGHT_{name}"), value)).collect();
        if let Some(url) = config.server.url.as_ref().filter(|_| !job.upstream.is_empty()) {
            own.insert(DASHBOARD.to_owned(), url.as_str().trim_end_matches('/').to_owned());
        }
        let devices = devices::variables(&job.gpus);
        own.extend(devices.clone());
        let jobs = var(builder, host, "jobs").map_or_else(|| per_slot.to_string(), str::to_owned);
        let (devices, secrets) = (devices.into_keys().collect(), builder.recipe.secrets());
        Self { builder, job, host, jobs, own, devices, secrets }
    }

    pub fn own_variables(&self) -> BTreeMap<String, Text> {
        self.own.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect()
    }

    pub fn step(&self, stage: &Stage, step: &recipe::Step) -> Step {
        let annotated = matches!(step.kind, StepKind::Annotated(_));
        let mut env = if annotated { self.buildbot_variables() } else { BTreeMap::new() };
        if let Some(compiler) = &stage.compiler {
            env.insert("CC".to_owned(), compiler.c.clone().into());
            env.insert("CXX".to_owned(), compiler.cxx.clone().into());
        }
        env.extend(step.env.iter().map(|(name, value)| (name.clone(), self.text(value))));
        // Windows ignores the letter case of these names.
        env.retain(|name, _| !self.devices.contains(&name.to_ascii_uppercase()));
        env.retain(|name, _| !step.secrets.contains_key(name));
        let with_id =
            |(name, secret): (&String, _)| Some((name.clone(), *self.secrets.get(secret)?));
        let runs_lit = matches!(step.kind, StepKind::Lit(_) | StepKind::Check(_));
        let run = Run {
            kind: (&step.kind).into(),
            command: self.command(stage, step),
            shell: self.select_shell(step),
            dir: step.dir.clone(),
            env,
            annotated,
            results: self.texts(&step.results).collect(),
            lit_results: runs_lit && step.results.is_empty(),
            export_env: step.export_env,
            secrets: step.secrets.iter().filter_map(with_id).collect(),
            shortcut: None,
            watched: Vec::new(),
        };
        Step {
            stage: stage.name.clone(),
            name: step.name.clone(),
            action: Action::Run(run),
            on_failure: step.on_failure,
            always: step.always,
            timeout: step.timeout,
            idle_timeout: step.idle_timeout,
        }
    }

    /// The worker resolves [`Shell::Auto`] by its platform. It is resolved here for a builder that needs Windows, so
    /// that the reproduce commands name the right shell.
    fn select_shell(&self, step: &recipe::Step) -> Shell {
        let systems = self.builder.needs.one_of.get("os");
        let needs_windows = systems.is_some_and(|systems| systems == &["windows"]);
        if step.shell == Shell::Auto && needs_windows { Shell::Cmd } else { step.shell }
    }

    fn command(&self, stage: &Stage, step: &recipe::Step) -> Command {
        let build = |targets| self.build(&step.dir, targets);
        match &step.kind {
            StepKind::Configure => Command::Exec(self.configure(stage, &step.dir)),
            StepKind::Install(targets) if targets.is_empty() => {
                Command::Exec(build(vec!["install".into()]))
            }
            StepKind::Build(targets) | StepKind::Install(targets) => {
                Command::Exec(build(self.targets(targets)))
            }
            StepKind::Check(targets) => {
                let mut words = build(self.targets(targets));
                words.extend(keep_going(&stage.cmake.generator).iter().map(|&word| word.into()));
                Command::Exec(words)
            }
            StepKind::Lit(paths) => {
                let own = stage.build.join("bin/llvm-lit").map(Text::from);
                let options = ["-v", "-j", &self.jobs].map(Text::from);
                Command::FirstOf {
                    programs: own.into_iter().chain(["lit".into()]).collect(),
                    args: options.into_iter().chain(self.texts(paths)).collect(),
                }
            }
            StepKind::Run(command) | StepKind::Annotated(command) => match command {
                recipe::Command::Shell(script) => Command::Shell(self.text(script)),
                recipe::Command::Exec(words) => Command::Exec(self.texts(words).collect()),
            },
        }
    }

    /// The defines come before the cache scripts, which may read them.
    fn configure(&self, stage: &Stage, dir: &WorkspacePath) -> Vec<Text> {
        let cmake = &stage.cmake;
        let mut words: Vec<Text> =
            vec!["cmake".into(), "-G".into(), cmake.generator.as_str().into()];
        words.extend(["-S".into(), cmake.source.clone().into(), "-B".into(), dir.clone().into()]);

        let mut ours = vec![("CMAKE_INSTALL_PREFIX", &stage.install)];
        if let Some(compiler) = &stage.compiler {
            ours.extend([("CMAKE_C_COMPILER", &compiler.c), ("CMAKE_CXX_COMPILER", &compiler.cxx)]);
        }
        // A define may be written with its type, as `NAME:PATH`.
        ours.retain(|(name, _)| {
            cmake.defines.keys().all(|key| key.split(':').next() != Some(name))
        });
        let define = |name: &str, value: Text| {
            joined([Part::Literal(format!("-D{name}="))].into_iter().chain(value.0))
        };
        words.extend(ours.into_iter().map(|(name, path)| define(name, path.clone().into())));
        words.extend(cmake.defines.iter().map(|(name, value)| define(name, self.text(value))));

        words.extend(cmake.caches.iter().flat_map(|cache| ["-C".into(), cache.clone().into()]));
        words.extend(self.texts(&cmake.args));
        words
    }

    fn build(&self, dir: &WorkspacePath, targets: Vec<Text>) -> Vec<Text> {
        let mut words = vec!["cmake".into(), "--build".into(), dir.clone().into()];
        words.extend(["-j", &self.jobs].map(Text::from));
        words.extend((!targets.is_empty()).then(|| "--target".into()));
        words.extend(targets);
        words
    }

    /// No target has a space in its name, so one value, such as a var, can name several.
    fn targets(&self, targets: &[Argument]) -> Vec<Text> {
        let split = |text: Text| match text.0.as_slice() {
            [] => Vec::new(),
            [Part::Literal(names)] => names.split_whitespace().map(Text::from).collect(),
            _ => vec![text],
        };
        self.texts(targets).flat_map(split).collect()
    }

    /// What Buildbot gives an annotated script, as it spells them.
    fn buildbot_variables(&self) -> BTreeMap<String, Text> {
        let (number, cause) = (self.job.number.to_string(), self.job.cause.to_string());
        let commit = self.job.commit.as_ref().map(CommitHash::as_str);
        let variables = [
            ("TERM", "dumb"),
            ("BUILDBOT_BUILDERNAME", self.builder.name.as_str()),
            ("BUILDBOT_BUILDNUMBER", &number),
            ("BUILDBOT_REVISION", commit.unwrap_or_default()),
            ("BUILDBOT_GOT_REVISION", commit.unwrap_or("None")),
            ("BUILDBOT_BRANCH", self.job.branch.as_deref().unwrap_or("None")),
            ("BUILDBOT_SCHEDULER", &cause),
            ("BUILDBOT_BLAMELIST", "[]"),
            ("BUILDBOT_JOBS", &self.jobs),
        ];
        variables.map(|(name, value)| (name.to_owned(), value.into())).into()
    }

    fn texts(&self, arguments: &'a [Argument]) -> impl Iterator<Item = Text> {
        arguments.iter().map(|argument| self.text(argument))
    }

    fn text(&self, argument: &Argument) -> Text {
        let literal = |text: Option<&str>| Part::Literal(text.unwrap_or_default().to_owned());
        joined(argument.0.iter().map(|part| match part {
            // The worker's own environment does not have these.
            recipe::Part::Known(Part::Env(name)) if self.own.contains_key(name) => {
                literal(self.own.get(name).map(String::as_str))
            }
            recipe::Part::Known(part) => part.clone(),
            recipe::Part::Var(name) => literal(var(self.builder, self.host, name)),
            recipe::Part::Jobs => literal(Some(&self.jobs)),
            recipe::Part::Commit => literal(self.job.commit.as_ref().map(CommitHash::as_str)),
        }))
    }
}

fn var<'a>(builder: &'a Builder, host: &Host<'a>, name: &str) -> Option<&'a str> {
    host.entry.vars.get(name).or(builder.recipe.vars.get(name)).map(String::as_str)
}

/// Makes one literal of those that stand together.
fn joined(parts: impl IntoIterator<Item = Part>) -> Text {
    let mut text = Text::default();
    for part in parts {
        match (text.0.last_mut(), part) {
            (Some(Part::Literal(before)), Part::Literal(more)) => before.push_str(&more),
            (_, part) => text.0.push(part),
        }
    }
    text
}

/// `cmake --build` has no such option of its own.
pub fn keep_going(generator: &str) -> &'static [&'static str] {
    if generator.starts_with("Ninja") {
        &["--", "-k", "0"]
    } else if generator.contains("Makefiles") {
        &["--", "-k"]
    } else {
        &[]
    }
}
