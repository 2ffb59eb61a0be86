//! Packs and unpacks real trees, and archives that a stranger made.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tar::{EntryType, Header};
use tempfile::TempDir;

use super::*;

const LARGEST: u64 = 1 << 20;

/// A workspace, and beside it the folder `outside` with the file `secret`.
struct Host {
    root: PathBuf,
    outside: PathBuf,
    _dir: TempDir,
}

fn bounds() -> Bounds {
    Bounds { deadline: None, idle: Duration::MAX, cancel: Default::default() }
}

impl Host {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let [root, outside] = ["workspace", "outside"].map(|name| {
            fs::create_dir(dir.path().join(name)).unwrap();
            dir.path().join(name).canonicalize().unwrap()
        });
        fs::write(outside.join("secret"), "secret").unwrap();
        Self { root, outside, _dir: dir }
    }

    fn with(files: &[&str]) -> Self {
        let host = Self::new();
        files.iter().for_each(|file| host.write(file, file));
        host
    }

    fn place(&self, path: &str) -> PathBuf {
        fs::create_dir_all(self.root.join(path).parent().unwrap()).unwrap();
        self.root.join(path)
    }

    fn write(&self, path: &str, text: &str) {
        fs::write(self.place(path), text).unwrap();
    }

    fn link(&self, path: &str, target: impl AsRef<Path>) {
        symlink(target, self.place(path)).unwrap();
    }

    fn pack(&self, globs: &[&str]) -> io::Result<(Vec<u8>, Vec<String>)> {
        let (mut archive, globs) =
            (Vec::new(), Vec::from_iter(globs.iter().map(|&glob| glob.into())));
        let packed = pack::pack(&self.root, &globs, LARGEST, &mut archive, &bounds())?;
        Ok((archive, packed.warnings))
    }

    fn unpack(&self, build: &str, archive: &[u8]) -> io::Result<u64> {
        let (file, checkouts) = (self.root.with_file_name("ledger"), vec![self.root.join("src")]);
        let ledger = Ledger { file, mark: build.into(), checkouts }.begin(&self.root)?;
        unpack::unpack(&self.root, archive, LARGEST, ledger, &bounds())
    }

    /// The files, links and empty folders.
    fn listing(&self) -> Vec<String> {
        let (mut lines, mut pending) = (Vec::new(), vec![self.root.clone()]);
        while let Some(path) = pending.pop() {
            let name = path.strip_prefix(&self.root).unwrap().display();
            if let Ok(target) = fs::read_link(&path) {
                lines.push(format!("{name} -> {}", target.display()));
            } else if let Ok(entries) = fs::read_dir(&path) {
                let before = pending.len();
                pending.extend(entries.map(|entry| entry.unwrap().path()));
                lines.extend(
                    (pending.len() == before && path != self.root).then(|| format!("{name}/")),
                );
            } else {
                lines.push(name.to_string());
            }
        }
        lines.sort();
        lines
    }

    /// What another host gets, and the warnings.
    fn carry(&self, globs: &[&str]) -> (Vec<String>, Vec<String>) {
        let ((archive, warnings), other) = (self.pack(globs).unwrap(), Self::new());
        other.unpack("1", &archive).unwrap();
        (other.listing(), warnings)
    }

    fn assert_nothing_escaped(&self) {
        assert_eq!(fs::read_dir(&self.outside).unwrap().count(), 1);
        assert_eq!(fs::read_to_string(self.outside.join("secret")).unwrap(), "secret");
        assert_ne!(mode(&self.outside), 0o701);
        assert!(!self.root.with_file_name("escaped").exists());
    }
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o7777
}

/// An archive that no worker would write. Each entry has a kind, a path, and a target or contents.
fn forge(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for &(kind, path, text) in entries {
        let mut header = Header::new_gnu();
        let is_link = kind.is_symlink() || kind.is_hard_link();
        let (target, contents) = if is_link { (text, "") } else { ("", text) };
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_mode(0o6701);
        header.set_size(contents.len() as u64);
        header.set_cksum();
        tar.append(&header, contents.as_bytes()).unwrap();
    }
    zstd::encode_all(&tar.into_inner().unwrap()[..], 1).unwrap()
}

#[test]
fn globs_take_files_and_whole_folders_once_and_say_when_they_match_nothing() {
    let host =
        Host::with(&["a.so", "lib/b.so", "lib/c.o", "lib/deep/d.so", "out/.hidden", "out/x/y"]);
    let carried = |globs| host.carry(globs).0.join(" ");

    assert_eq!(carried(&["*.so"]), "a.so");
    assert_eq!(carried(&["**/*.so"]), "a.so lib/b.so lib/deep/d.so");
    assert_eq!(carried(&["{lib/deep,out}/*.so", "*/c.o"]), "lib/c.o lib/deep/d.so");
    assert_eq!(carried(&["."]), host.listing().join(" "));
    let (files, warnings) = host.carry(&["./out/", "out/**", "out/x/y", "missing/*"]);
    assert_eq!(files, ["out/.hidden", "out/x/y"]);
    assert_eq!(warnings, ["`missing/*` matches nothing"]);
    for outside in ["../outside", "/etc", "out/../../outside/*"] {
        assert!(
            host.pack(&[outside]).unwrap_err().to_string().ends_with("not inside the workspace")
        );
    }
}

#[test]
fn modes_empty_folders_and_odd_names_survive() {
    let long = format!("out/{0}/{0}/a\nb: c", "n".repeat(200));
    let (host, other) = (Host::with(&["out/tool", "out/sealed/data", &long]), Host::new());
    fs::create_dir(host.place("out/empty")).unwrap();
    host.link("out/far", long.trim_start_matches("out/"));
    let modes = [("out/tool", 0o4750), ("out/sealed/data", 0o444), ("out/sealed", 0o555)];
    for (path, mode) in modes {
        fs::set_permissions(host.place(path), Permissions::from_mode(mode)).unwrap();
    }

    for build in ["1", "2"] {
        other.unpack(build, &host.pack(&["out"]).unwrap().0).unwrap();
    }

    assert_eq!(other.listing(), host.listing());
    assert_eq!(fs::read_to_string(other.place("out/far")).unwrap(), long);
    assert_eq!(modes.map(|(path, _)| mode(&other.place(path))), [0o750, 0o444, 0o555]);
    [host, other].iter().for_each(|host| crate::files::remove(&host.root).unwrap());
}

#[test]
fn links_that_stay_inside_are_kept_and_made_relative() {
    let host = Host::with(&["out/lib/a.so.1"]);
    host.link("out/lib/a.so", "a.so.1");
    host.link("out/bin/absolute", host.root.join("out/lib/a.so"));
    host.link("out/bin/dangling", "../missing/file");
    host.link("out/bin/roundabout", "../../../workspace/out/bin/../lib");
    host.link("out/top", &host.root);

    let (files, warnings) = host.carry(&["out"]);

    assert_eq!(
        files,
        [
            "out/bin/absolute -> ../lib/a.so",
            "out/bin/dangling -> ../missing/file",
            "out/bin/roundabout -> ../lib",
            "out/lib/a.so -> a.so.1",
            "out/lib/a.so.1",
            "out/top -> ..",
        ]
    );
    assert_eq!(warnings, [""; 0]);
}

#[test]
fn links_that_leave_and_special_files_are_dropped_and_never_followed() {
    let host = Host::with(&["out/file"]);
    host.link("door", &host.outside);
    host.link("out/absolute", host.outside.join("secret"));
    host.link("out/dangling", "../../missing");
    host.link("out/indirect", "../door/secret");
    host.link("out/relative", "../../outside");
    nix::unistd::mkfifo(&host.place("out/pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();

    let (files, warnings) = host.carry(&["out", "door/*", "**/secret"]);

    assert_eq!(files, ["out/file"]);
    assert_eq!(
        warnings.join("\n").replace(host.outside.to_str().unwrap(), "/outside"),
        "`door` is a link, and nothing is taken through one
dropped the link `out/absolute`: `/outside/secret` is outside the workspace
dropped the link `out/dangling`: `../../missing` is outside the workspace
dropped the link `out/indirect`: `../door/secret` is outside the workspace
dropped `out/pipe`, which is no file, folder or link
dropped the link `out/relative`: `../../outside` is outside the workspace
`door/*` matches nothing
`**/secret` matches nothing"
    );
}

#[test]
fn packing_stops_at_the_limit_whether_files_are_large_or_many() {
    let (large, many) = (Host::new(), Host::new());
    File::create(large.place("huge")).unwrap().set_len(1 << 40).unwrap();
    (0..LARGEST / 512).for_each(|number| many.write(&number.to_string(), ""));

    let errors = [large, many].map(|host| host.pack(&["*"]).unwrap_err());

    assert!(errors.iter().all(meter::is_excess), "{errors:?}");
    assert_eq!(
        errors[0].to_string(),
        "the artifacts are over 1.0 MB, all that server.limits.artifacts allows, once `huge` is added"
    );
}

#[test]
fn a_hostile_archive_is_refused_and_changes_nothing_outside() {
    use EntryType::{Char, Fifo, GNULongName, Link, Regular, Symlink};
    let host = Host::new();
    let secret = host.outside.join("secret").display().to_string();
    let (bomb, long_name) = ("0".repeat(2 << 20), "n".repeat(100_000));
    let cases: [(&[_], _); 14] = [
        (&[(Regular, "../escaped", "x")], "not a path inside"),
        (&[(Regular, "a/../../escaped", "x")], "not a path inside"),
        (&[(Regular, &secret, "x")], "not a path inside"),
        (&[(Regular, ".", "x")], "the workspace itself"),
        (&[(Symlink, "./", "a")], "the workspace itself"),
        (&[(Symlink, "door", "../outside"), (Regular, "door/secret", "x")], "may lead out"),
        (&[(Symlink, "door", &secret)], "may lead out"),
        (&[(Symlink, "./././door", "..")], "may lead out"),
        (&[(Symlink, "a/top", ".."), (Symlink, "door", "a/top/..")], "may lead out"),
        (&[(Link, "hard", &secret), (Regular, "hard", "x")], "hard link"),
        (&[(Fifo, "pipe", "")], "no file, folder or link"),
        (&[(Char, "device", "")], "no file, folder or link"),
        (&[(Regular, "bomb", &bomb)], "server.limits.artifacts"),
        (&[(GNULongName, "././@LongLink", &long_name), (Regular, "a", "")], "a header is over"),
    ];
    for (entries, why) in cases {
        let error = host.unpack("1", &forge(entries)).unwrap_err().to_string();

        assert!(error.contains(why), "{error}");
        assert_eq!(host.listing(), [""; 0]);
        host.assert_nothing_escaped();
    }
}

#[test]
fn nothing_is_written_through_a_link_whoever_made_it() {
    use EntryType::{Directory, Regular, Symlink};
    let host = Host::new();
    ["above", "folder", "old"].iter().for_each(|path| host.link(path, &host.outside));
    host.link("soft", host.outside.join("secret"));
    fs::hard_link(host.outside.join("secret"), host.place("hard")).unwrap();
    let archive = forge(&[
        (Regular, "above/secret", "x"),
        (Directory, "folder", ""),
        (Regular, "soft", "x"),
        (Regular, "hard", "x"),
        // The folder's mode must not reach the link's target.
        (Directory, "swapped", ""),
        (Symlink, "swapped", "old"),
        // Through the first link, the second would be in the workspace itself and lead out of it.
        (Symlink, "deep/top", ".."),
        (Symlink, "deep/top/up", "../.."),
    ]);

    host.unpack("1", &archive).unwrap();

    host.assert_nothing_escaped();
    let old = format!("old -> {}", host.outside.display());
    assert_eq!(
        host.listing(),
        ["above/secret", "deep/top/up -> ../..", "folder/", "hard", &old, "soft", "swapped -> old"]
    );
    assert_eq!(mode(&host.place("soft")), 0o701);
}

#[test]
fn what_an_earlier_build_unpacked_goes_and_all_else_stays() {
    let archive = |files| Host::with(files).pack(&["*"]).unwrap().0;
    let host = Host::with(&["out/own"]);
    host.unpack(
        "1",
        &archive(&["out/gone/a", "out/kept", "moved/secret", "src/made", "src/tracked"]),
    )
    .unwrap();
    host.unpack("1", &archive(&["second/a"])).unwrap();
    assert_eq!(host.listing().len(), 7);
    let later = SystemTime::now() + Duration::from_secs(5);
    File::create(host.place("src/tracked")).unwrap().set_modified(later).unwrap();
    fs::remove_dir_all(host.place("moved")).unwrap();
    host.link("moved", &host.outside);

    host.unpack("2", &archive(&["out/kept", "out/new"])).unwrap();

    assert_eq!(host.listing(), ["out/kept", "out/new", "out/own", "src/tracked"]);
    host.assert_nothing_escaped();
}

#[test]
fn unpacked_files_are_all_as_new_as_the_unpacking() {
    let (host, other) = (Host::with(&["a", "b"]), Host::new());
    File::create(host.place("a")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let before = SystemTime::now() - Duration::from_secs(2);

    other.unpack("1", &host.pack(&["*"]).unwrap().0).unwrap();

    let [a, b] = ["a", "b"].map(|path| other.place(path).metadata().unwrap().modified().unwrap());
    assert!(a == b && a > before);
}
