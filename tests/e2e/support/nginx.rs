//! A real nginx with TLS, on `examples/deploy/nginx.conf`. Only its ports and paths are changed.

use std::fs;
use std::net::{IpAddr, TcpListener};
use std::path::{Path, PathBuf};

use reqwest::Certificate;
use tokio::net::TcpStream;
use tokio::process::Command;

use super::api::eventually;
use super::browser::Browser;
use super::files::certify;
use super::program::Program;

const EXAMPLE: &str = include_str!("../../../examples/deploy/nginx.conf");

/// One process, so that killing it leaves nothing behind.
const MAIN: &str = "
    daemon off;
    master_process off;
    pid nginx.pid;
    events {}
    http {
        access_log off;
        client_body_temp_path spool;
        proxy_temp_path spool;
        fastcgi_temp_path spool;
        scgi_temp_path spool;
        uwsgi_temp_path spool;
        include example.conf;
    }";

pub struct Nginx {
    /// The dashboard's address through it.
    pub url: String,
    pub certificate: PathBuf,
    dir: PathBuf,
    /// Keeps its port until it starts.
    port: Option<TcpListener>,
    program: Option<Program>,
}

impl Nginx {
    /// The coordinator has to know this address before it has one of its own.
    pub async fn reserve(site: &Path) -> Self {
        let (dir, port) = (site.join("nginx"), TcpListener::bind("127.0.0.1:0").unwrap());
        fs::create_dir(&dir).unwrap();
        certify(&dir).await;
        let url = format!("https://{}/buildwright/", port.local_addr().unwrap());
        Self { url, certificate: dir.join("cert.pem"), dir, port: Some(port), program: None }
    }

    /// `coordinator` is a `host:port`.
    pub async fn start(&mut self, coordinator: &str) {
        let address = self.port.as_ref().unwrap().local_addr().unwrap();
        let example = EXAMPLE
            .replace("listen 443", &format!("listen {address}"))
            .replace("127.0.0.1:8010", coordinator)
            .replace("/etc/ssl/certs/ci.example.org.pem", "cert.pem")
            .replace("/etc/ssl/private/ci.example.org.key", "key.pem");
        fs::write(self.dir.join("example.conf"), example).unwrap();
        fs::write(self.dir.join("nginx.conf"), MAIN).unwrap();

        let mut nginx = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/nginx"));
        nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(&self.dir);
        self.port = None;
        self.program = Some(Program::spawn(nginx));
        let connect = async || TcpStream::connect(address).await.map_err(|error| error.to_string());
        eventually("nginx", connect).await;
    }

    /// `from` is a loopback address.
    pub fn browser(&self, from: IpAddr) -> Browser {
        let certificate = Certificate::from_pem(&fs::read(&self.certificate).unwrap()).unwrap();
        let client = reqwest::Client::builder().tls_certs_only([certificate]).local_address(from);
        Browser::with_client(&self.url, client)
    }
}
