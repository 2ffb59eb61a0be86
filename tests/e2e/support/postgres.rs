//! Databases on the suite's PostgreSQL, and servers of a test's own, to stop and to certify.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use tempfile::TempDir;
use url::Url;

pub const PASSWORD: &str = "hunter2";

/// Whether `BUILDWRIGHT_TEST_ON` puts every farm on PostgreSQL.
pub fn is_default() -> bool {
    match std::env::var("BUILDWRIGHT_TEST_ON").unwrap_or_default().as_str() {
        "postgres" => true,
        "sqlite" | "" => false,
        other => panic!("BUILDWRIGHT_TEST_ON is `{other}`, and must be `sqlite` or `postgres`"),
    }
}

fn shared() -> String {
    std::env::var("BUILDWRIGHT_TEST_POSTGRES").expect("scripts/test --all starts PostgreSQL")
}

pub async fn execute(url: &str, sql: &str) {
    let mut connection = PgConnection::connect(url).await.unwrap();
    connection.execute(AssertSqlSafe(sql)).await.unwrap();
    connection.close().await.unwrap();
}

/// An empty database, which goes when this does.
pub struct Database {
    pub url: Url,
    name: String,
}

impl Database {
    pub async fn create() -> Self {
        let name = format!("farm_{}", &worker::new_token().unwrap()[..24]);
        execute(&shared(), &format!("CREATE DATABASE {name}")).await;
        let mut url: Url = shared().parse().unwrap();
        url.set_path(&name);
        Self { url, name }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let sql = format!("DROP DATABASE {} WITH (FORCE)", self.name);
        // The test's runtime is about to end, and nothing depends on this.
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(execute(&shared(), &sql));
        });
    }
}

/// It runs the same programs as the suite's server, as the same user. Dropping it stops it.
pub struct Server {
    /// With [`PASSWORD`].
    pub url: String,
    programs: PathBuf,
    user: (u32, u32),
    dir: TempDir,
}

impl Server {
    pub async fn start() -> Self {
        let mut shared = PgConnection::connect(&shared()).await.unwrap();
        let sql = "SELECT setting, current_setting('data_directory') FROM pg_config WHERE name = 'BINDIR'";
        let (programs, data): (String, String) =
            sqlx::query_as(sql).fetch_one(&mut shared).await.unwrap();
        let (data, dir) = (fs::metadata(data).unwrap(), tempfile::tempdir().unwrap());
        chown(dir.path(), Some(data.uid()), Some(data.gid())).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let url = format!("postgres://test:{PASSWORD}@127.0.0.1:{port}/postgres");
        let server = Self { url, programs: programs.into(), user: (data.uid(), data.gid()), dir };

        fs::write(server.file("password"), PASSWORD).unwrap();
        let init =
            "-D data -U test -A scram-sha-256 --pwfile=password -E UTF8 --locale=C --no-sync";
        server.run(&server.programs.join("initdb"), init);
        // What is committed without waiting for the disk then stays in memory for long.
        server.configure(&format!(
            "port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n\
             fsync = off\nwal_writer_delay = 10s\n"
        ));
        server.pg_ctl("start");
        server
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Waits until it is done.
    pub fn pg_ctl(&self, order: &str) {
        self.run(&self.programs.join("pg_ctl"), &format!("-D data -l log -w {order}"));
    }

    /// Turns TLS on, with a certificate for 127.0.0.1 from the authority in `ca.pem`. `other.pem` is another authority.
    pub fn certify(&self) {
        let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
        let openssl = |rest: &str| self.run(Path::new("openssl"), &format!("{new} {rest}"));
        openssl("-subj /CN=ca -keyout ca.key -out ca.pem");
        openssl("-subj /CN=other -keyout other.key -out other.pem");
        openssl(
            "-subj /CN=db -keyout data/server.key -out data/server.crt -CA ca.pem -CAkey ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        );
        self.configure("ssl = on\n");
        fs::write(self.file("data/pg_hba.conf"), "hostssl all all all scram-sha-256\n").unwrap();
        self.pg_ctl("restart");
    }

    fn configure(&self, lines: &str) {
        let file = self.file("data/postgresql.auto.conf");
        fs::write(&file, fs::read_to_string(&file).unwrap() + lines).unwrap();
    }

    fn command(&self, program: &Path, args: &str) -> Command {
        let mut command = Command::new(program);
        command.args(args.split(' ')).current_dir(&self.dir).uid(self.user.0).gid(self.user.1);
        if let Some(libraries) = std::env::var_os("BUILDWRIGHT_TEST_POSTGRES_LIBRARIES") {
            command.env("LD_LIBRARY_PATH", libraries);
        }
        command.env("LC_ALL", "C");
        command
    }

    fn run(&self, program: &Path, args: &str) {
        let output = self.command(program, args).output().unwrap();
        assert!(output.status.success(), "{output:?}\n{:?}", fs::read_to_string(self.file("log")));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.command(&self.programs.join("pg_ctl"), "-D data -m immediate stop").output();
    }
}
