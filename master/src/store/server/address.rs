//! Reads a `postgres://` URL. No message here quotes a part of it that could be the password.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tracing::subscriber::NoSubscriber;
use url::{Position, Url};

/// sqlx would go on past any other, so that a slip of the pen could turn TLS off.
const PARAMETERS: [&str; 12] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];
const SSL_MODES: &str = "disable, allow, prefer, require, verify-ca and verify-full";

pub fn parse(url: &str) -> Result<PgConnectOptions> {
    read(url).context("cannot read the database's URL")
}

/// For messages.
pub fn describe(options: &PgConnectOptions) -> String {
    let name = options.get_database().unwrap_or(options.get_username());
    match options.get_socket() {
        Some(folder) => format!("the PostgreSQL database `{name}` at {}", folder.display()),
        None => {
            let (host, port) = (options.get_host(), options.get_port());
            format!("the PostgreSQL database `{name}` at {host}:{port}")
        }
    }
}

fn read(text: &str) -> Result<PgConnectOptions> {
    const ESCAPES: &str =
        "in a name or a password, write @ as %40, / as %2F, ? as %3F and # as %23";
    let url = Url::parse(text).map_err(|error| anyhow::anyhow!("{error}; {ESCAPES}"))?;
    // Such a URL may parse, with pieces of the password for its port and its database.
    ensure!(!url[Position::BeforePath..].contains('@'), "it has a stray @; {ESCAPES}");

    let mut has_password = false;
    for (key, _) in url.query_pairs() {
        if !PARAMETERS.contains(&&*key) {
            let which = if has_password { "after the password".into() } else { format!("`{key}`") };
            bail!("the parameter {which} is not one of {}", PARAMETERS.join(", "));
        }
        has_password |= key == "password";
    }
    if let Some(mode) = setting(&url, "sslmode") {
        ensure!(mode.parse::<PgSslMode>().is_ok(), "the sslmode `{mode}` is none of {SSL_MODES}");
    }
    for key in ["sslrootcert", "sslcert", "sslkey"] {
        // A variable may hold the certificate or the key itself.
        if let Some(file) = setting(&url, key).filter(|file| !file.contains("-----BEGIN")) {
            let file = Path::new(&file);
            File::open(file).with_context(|| format!("cannot open {key} {}", file.display()))?;
        }
    }

    // sqlx would log a malformed line of the password file.
    let parse = || PgConnectOptions::from_url(&url);
    let mut options = tracing::subscriber::with_default(NoSubscriber::new(), parse)?;
    // libpq does this, so URLs count on it.
    let has_authority = setting(&url, "sslrootcert").is_some();
    if has_authority && matches!(options.get_ssl_mode(), PgSslMode::Require) {
        options = options.ssl_mode(PgSslMode::VerifyCa);
    }
    if options.get_application_name().is_none() {
        options = options.application_name("buildwright");
    }
    Ok(options)
}

/// A parameter of the URL, or else its variable: `PGSSLMODE` for `sslmode`.
fn setting(url: &Url, key: &str) -> Option<String> {
    let given = url.query_pairs().filter(|(name, _)| name == key).last();
    let variable = || std::env::var(format!("PG{}", key.to_uppercase())).ok();
    given.map(|(_, value)| value.into_owned()).or_else(variable).filter(|value| !value.is_empty())
}
