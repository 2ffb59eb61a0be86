//! Which worker takes which build, and what a waiting build says.

mod pools;
mod probes;
mod trust;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use protocol::TokenHash;

use super::*;
use crate::testing::builder;

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone)]
struct Host {
    name: WorkerName,
    entry: config::Worker,
    facts: Option<Facts>,
    absence: Option<Absence>,
    capabilities: BTreeSet<Capability>,
    warm: BTreeSet<WorkspacePath>,
    occupants: Vec<Occupant>,
    credit: Credit,
}

fn host(name: &str, slots: u32, labels: &[(&str, &str)]) -> Host {
    let labels = labels.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
    let facts = Facts {
        os: "linux".into(),
        arch: "x86_64".into(),
        cpus: 8,
        memory: 16_000_000_000,
        ..Facts::default()
    };
    let entry = config::Worker { slots, labels, ..config::Worker::with_token(TokenHash::of(name)) };
    let (capabilities, warm, occupants) = Default::default();
    Host {
        name: name.parse().unwrap(),
        entry,
        facts: Some(facts),
        absence: None,
        capabilities,
        warm,
        occupants,
        credit: Credit::default(),
    }
}

impl Host {
    fn with_gpus(mut self, archs: &[&str]) -> Self {
        let gpu = |(id, &arch): (usize, &&str)| Gpu {
            id: id.to_string(),
            vendor: "amd".into(),
            arch: arch.into(),
            ..Gpu::default()
        };
        self.facts.as_mut().unwrap().gpus = archs.iter().enumerate().map(gpu).collect();
        self
    }

    /// Its first `gpus` devices are taken by a build of `b` that began ten minutes ago.
    fn busy(mut self, gpus: usize) -> Self {
        let gpus = self.facts.as_ref().unwrap().gpus[..gpus].to_vec();
        self.occupants.push(Occupant {
            builder: "b".parse().unwrap(),
            gpus,
            running_for: 10 * MINUTE,
            trust: Trust::Landed,
            work: Work::Ordinary,
            finished: false,
        });
        self
    }
}

fn fleet(hosts: &[Host]) -> Fleet<'_> {
    let workers = hosts.iter().map(|host| Candidate {
        name: &host.name,
        entry: &host.entry,
        facts: host.facts.as_ref(),
        absence: host.absence,
        capabilities: &host.capabilities,
        warm: &host.warm,
        occupants: host.occupants.clone(),
        credit: host.credit,
    });
    Fleet { workers: workers.collect(), unfetched: BTreeSet::new() }
}

fn needing(needs: &[&str]) -> Vec<Builder> {
    let named = |(number, needs)| Builder {
        name: format!("b{number}").parse().unwrap(),
        ..builder(&format!("needs: {{{needs}}}"))
    };
    needs.iter().enumerate().map(named).collect()
}

fn queue(builders: &[Builder]) -> Vec<Request<'_>> {
    let request = |(id, builder)| Request::new(BuildId(id), builder);
    (1..).zip(builders).map(request).collect()
}

/// Where the builds go, each as `build:worker` and its devices.
fn assign(hosts: &[Host], queue: &[Request<'_>]) -> Vec<String> {
    let gpus = |gpus: &[Gpu]| gpus.iter().map(|gpu| format!(" {}", gpu.id)).collect::<String>();
    fleet(hosts)
        .assign(queue)
        .iter()
        .map(|it| format!("{}:{}{}", it.build, it.worker, gpus(&it.gpus)))
        .collect()
}

/// Why the last of these builds of `b` waits, if `b` usually takes half an hour.
fn sentence(hosts: &[Host], builds: usize, keys: &str) -> String {
    let builders = vec![builder(keys); builds];
    let (queue, usual) = (queue(&builders), [(builders[0].name.clone(), 30 * MINUTE)].into());
    Outlook::new(fleet(hosts), &queue, &usual).waiting_for(&queue[builds - 1])
}

#[test]
fn a_build_that_cannot_start_holds_up_no_other() {
    let hosts = [host("x86", 1, &[]), host("ppc", 1, &[("arch", "ppc64le")])];
    let builders = needing(&["os: windows", "arch: ppc64le", "arch: ppc64le", "cpus: 8"]);
    assert_eq!(assign(&hosts, &queue(&builders)), ["2:ppc", "4:x86"]);
}

#[test]
fn a_warm_workspace_comes_first_and_then_slots_fill_evenly() {
    let hosts =
        [host("a", 2, &[]), Host { warm: ["b".parse().unwrap()].into(), ..host("warm", 2, &[]) }];
    let builders = vec![builder(""); 5];
    assert_eq!(assign(&hosts, &queue(&builders)), ["1:warm", "2:a", "3:a", "4:warm"]);
}

#[test]
fn a_builders_own_tree_does_not_count_against_its_need_for_disk() {
    let hosts = [
        host("cold", 9, &[]),
        Host { warm: ["b".parse().unwrap()].into(), ..host("warm", 1, &[]) },
    ];
    assert_eq!(assign(&hosts, &queue(&vec![builder("needs: {disk: 100GB}"); 2])), ["1:warm"]);
}

#[test]
fn priority_comes_first_until_another_has_waited_long_enough() {
    let (hosts, builders) = ([host("w", 1, &[])], [builder(""), builder("priority: 3")]);
    let mut queue = queue(&builders);
    queue[0].waited = 29 * MINUTE;
    assert_eq!(assign(&hosts, &queue), ["2:w"]);
    queue[0].waited = 31 * MINUTE;
    assert_eq!(assign(&hosts, &queue), ["1:w"]);
}

#[test]
fn a_retry_waits_for_another_worker_unless_there_is_none() {
    let (builders, tried) = ([builder("")], ["sick".parse().unwrap()]);
    let retry = [Request { avoid: &tried, ..queue(&builders)[0] }];
    let (sick, other) = (host("sick", 1, &[]), host("other", 1, &[]));
    assert_eq!(assign(&[sick.clone(), other.clone()], &retry), ["1:other"]);
    assert_eq!(assign(&[sick.clone(), other.clone().busy(0)], &retry), [""; 0]);
    assert_eq!(
        assign(&[sick, Host { absence: Some(Absence::Offline), ..other }], &retry),
        ["1:sick"]
    );
}

#[test]
fn devices_are_of_the_architecture_asked_for() {
    let hosts = [host("gpu", 9, &[]).with_gpus(&["gfx1100", "gfx90a", "gfx90a"])];
    let builders = needing(&[
        "gpu_arch: gfx90a, gpus: 2",
        "gpu_arch: gfx90a, gpus: 1",
        "gpu_vendor: nvidia, gpus: 1",
        "gpus: 1",
        "gpu_vendor: amd",
    ]);
    assert_eq!(assign(&hosts, &queue(&builders)), ["1:gpu 1 2", "4:gpu 0", "5:gpu"]);
}

#[test]
fn labels_stand_in_for_devices_and_smaller_builds_leave_them_to_an_older_one() {
    let hosts = [host("gpu", 4, &[("gpu_vendor", "AMD"), ("gpus", "3")])];
    let builders = needing(&["gpu_vendor: amd, gpus: 2", "gpus: 2", "gpus: 1", ""]);
    assert_eq!(assign(&hosts, &queue(&builders)), ["1:gpu 0 1", "4:gpu"]);
}

#[test]
fn alternatives_minimums_and_labels_all_count() {
    let hosts =
        [host("small", 9, &[]), host("local", 9, &[("memory", "64000000000"), ("site", "lab-2")])];
    let builders = needing(&[
        "memory: 32GB",
        "site: [lab-1, lab-2]",
        "worker: local",
        "cpus: 9",
        "site: lab-3",
    ]);
    assert_eq!(assign(&hosts, &queue(&builders)), ["1:local", "2:local", "3:local"]);
}

#[test]
fn a_waiting_build_says_why_and_for_how_long() {
    let busy = || host("busy", 1, &[]).busy(0);
    let unseen = || Host { absence: Some(Absence::Offline), facts: None, ..host("new", 1, &[]) };
    let paused = Host { absence: Some(Absence::Paused), ..host("resting", 1, &[]) };
    let gpu = host("gpu", 2, &[]).with_gpus(&["gfx90a"]).busy(1);
    let mut choosy = host("choosy", 1, &[]);
    choosy.entry.builders = Some(config::Globs::new(["openmp-*"]).unwrap());
    let mut overdue = busy();
    overdue.occupants[0].running_for = 90 * MINUTE;

    let cases = [
        (vec![busy(), unseen()], 1, "", "a free slot on busy, expected in about 20 min"),
        (vec![busy()], 5, "", "a free slot on busy, expected in about 2 h"),
        (vec![overdue], 1, "", "a free slot on busy"),
        (
            vec![busy(); 9],
            1,
            "",
            "a free slot on busy, busy, busy or one of 6 more, expected in about 20 min",
        ),
        (vec![gpu, busy()], 2, "needs: {gpus: 1}", "a free GPU on gpu, expected in about 50 min"),
        (vec![busy(), unseen()], 1, "needs: {arch: ppc64le}", "new, now offline, to connect"),
        (vec![unseen(), paused], 1, "", "resting, now paused, to be resumed"),
        (
            vec![busy()],
            1,
            "artifacts: install",
            "busy to be upgraded: it lacks the capability artifacts",
        ),
        (vec![choosy], 1, "", "a worker: no worker's entry accepts the builder b"),
        (
            vec![busy()],
            1,
            "needs: {gpu_vendor: [amd, nvidia], gpus: 2}",
            "a worker with 2 GPUs (gpu_vendor amd or nvidia): none that accepts this builder has that",
        ),
    ];
    for (hosts, builds, keys, expected) in cases {
        assert_eq!(sentence(&hosts, builds, keys), format!("Waiting for {expected}."));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

    /// Every builder always has a build queued, so the fleet is never done. Each tick is ten minutes.
    #[test]
    fn under_endless_load_nothing_is_given_twice_and_nothing_that_can_run_starves(
        shapes in prop::collection::vec((1..4u32, 0..4usize), 1..4),
        recipes in prop::collection::vec((0..4u32, -3..4i32, 1..4u32), 1..7),
    ) {
        let host = |(number, &(slots, gpus))| host(&format!("w{number}"), slots, &[]).with_gpus(&vec!["gfx90a"; gpus]);
        let mut hosts: Vec<Host> = shapes.iter().enumerate().map(host).collect();
        let plain = builder("");
        let builders = Vec::from_iter(recipes.iter().enumerate().map(|(number, &(gpus, priority, _))| {
            let needs = config::Needs { gpus, ..Default::default() };
            Builder { name: format!("b{number}").parse().unwrap(), priority, needs, ..plain.clone() }
        }));
        let takes: HashMap<_, _> = builders.iter().zip(&recipes).map(|(builder, recipe)| (&builder.name, recipe.2 * AGEING)).collect();
        let mut queue = queue(&builders);

        for _ in 0..300 {
            let mut fleet = fleet(&hosts);
            for started in fleet.assign(&queue) {
                let request = &mut queue[started.build.0 as usize - 1];
                prop_assert_eq!(started.gpus.len(), request.builder.needs.gpus as usize);
                request.waited = Duration::ZERO;
            }
            let occupants: Vec<_> = fleet.workers.into_iter().map(|worker| worker.occupants).collect();
            for (host, mut occupants) in hosts.iter_mut().zip(occupants) {
                let devices: Vec<_> = occupants.iter().flat_map(|it| &it.gpus).map(|gpu| &gpu.id).collect();
                prop_assert!(occupants.len() <= host.entry.slots as usize);
                prop_assert_eq!(BTreeSet::from_iter(&devices).len(), devices.len());
                occupants.iter_mut().for_each(|it| it.running_for += AGEING);
                occupants.retain(|it| it.running_for < takes[&it.builder]);
                host.occupants = occupants;
            }
            for request in &mut queue {
                request.waited += AGEING;
                let can_run = shapes.iter().any(|&(_, gpus)| gpus >= request.builder.needs.gpus as usize);
                prop_assert!(!can_run || request.waited < 60 * AGEING, "{} starves", request.builder.name);
            }
        }
    }
}

#[test]
fn a_worker_with_billions_of_slots_still_gets_an_estimate() {
    let hosts = [host("w", u32::MAX, &[]).with_gpus(&["gfx90a"]).busy(1)];
    let sentence = sentence(&hosts, 1, "needs: {gpus: 1}");
    assert_eq!(sentence, "Waiting for a free GPU on w, expected in about 20 min.");
}
