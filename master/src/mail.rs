//! Sends a notice over SMTP.

use std::time::Duration;

use anyhow::{Context, Result};
use domain::config::{Mail, MailTls};
use domain::report::Notice;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::message::{Mailbox, Message};
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{AsyncSmtpConnection, Certificate, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use lettre::transport::smtp::response::Code;
use sha2::{Digest, Sha256};
use tokio::time::timeout;

use crate::{blocking, secret};

/// For logging in, and again for the mail itself.
const PATIENCE: Duration = Duration::from_secs(30);
const FAREWELL: Duration = Duration::from_secs(2);
/// In characters.
const LONGEST_SUBJECT: usize = 250;
/// RFC 4954's answer to a client that has not logged in.
const LOGIN_REQUIRED: u16 = 530;

/// Why a notice did not go out, by mail or to the chat.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// It may work later, or once an operator has mended the configuration.
    #[error("{0}")]
    Unavailable(String),
    #[error("rate limited for {} s", .0.as_secs())]
    RateLimited(Duration),
    /// This one will never be taken.
    #[error("{0}")]
    Refused(String),
}

pub async fn send(mail: &Mail, to: &str, notice: &Notice) -> Result<(), SendError> {
    let message = compose(mail, to, notice)?;
    let server = format!("the mail server {}:{}", mail.host, mail.port);
    let silent = |_| SendError::Unavailable(format!("{server} does not answer"));
    let mut connection =
        timeout(PATIENCE, connect(mail)).await.map_err(silent)?.map_err(|error| {
            SendError::Unavailable(format!("cannot use {server}: {}", with_cause(&error)))
        })?;
    let sent = timeout(PATIENCE, connection.send(message.envelope(), &message.formatted())).await;
    // The server has the mail or has not, however the goodbye goes.
    let _ = timeout(FAREWELL, connection.quit()).await;
    sent.map_err(silent)?.map(drop).map_err(|error| {
        let wants_login =
            error.status().is_some_and(|code: Code| u16::from(code) == LOGIN_REQUIRED);
        if (error.is_permanent() && !wants_login) || error.is_client() {
            SendError::Refused(format!("{server} refused it: {error}"))
        } else {
            SendError::Unavailable(format!("{server} did not take it: {error}"))
        }
    })
}

/// lettre's errors already end with their causes, so the rest of the chain would repeat them.
fn with_cause(error: &anyhow::Error) -> String {
    error.chain().take(2).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

async fn connect(mail: &Mail) -> Result<AsyncSmtpConnection> {
    let hello = ClientId::default();
    let implicit = match mail.tls {
        MailTls::Implicit => Some(trust(mail).await?),
        MailTls::Starttls | MailTls::None => None,
    };
    let address = (mail.host.as_str(), mail.port);
    let mut connection = AsyncSmtpConnection::connect_tokio1(address, None, &hello, implicit, None)
        .await
        .context("connecting failed")?;
    if mail.tls == MailTls::Starttls {
        connection.starttls(trust(mail).await?, &hello).await.context("STARTTLS failed")?;
    }
    if let Some(login) = &mail.login {
        let credentials =
            Credentials::new(login.user.clone(), secret::read(&login.password).await?);
        let accepted = connection.auth(DEFAULT_MECHANISMS, &credentials).await;
        accepted.context("logging in with `user` and `password` failed")?;
    }
    Ok(connection)
}

/// The system's authorities, and those in `ca_file`.
async fn trust(mail: &Mail) -> Result<TlsParameters> {
    let (host, ca_file) = (mail.host.clone(), mail.ca_file.clone());
    blocking(move || {
        let mut parameters = TlsParameters::builder(host);
        if let Some(path) = ca_file {
            let unusable = || format!("`ca_file` {} cannot be used", path.display());
            let pem = std::fs::read_to_string(&path).with_context(unusable)?;
            let pem = pem.trim_start_matches('\u{feff}').as_bytes();
            let authorities = Certificate::from_pem(pem).with_context(unusable)?;
            parameters = parameters.add_root_certificate(authorities);
        }
        parameters.build_rustls().context("TLS cannot be set up")
    })
    .await
}

fn compose(mail: &Mail, to: &str, notice: &Notice) -> Result<Message, SendError> {
    let recipient = address(to).ok_or_else(|| {
        SendError::Refused(format!("`{}` is not a mail address", to.escape_debug()))
    })?;
    let sender: lettre::Address = mail.from.address.parse().map_err(|error| {
        SendError::Unavailable(format!("`server.mail.from` cannot be used: {error}"))
    })?;

    // Ids follow from the notice alone, so a resend after a crash is the same mail. No mail has the root's.
    let id = |parts: &[&str]| {
        let whole = [&[notice.url.authority(), &notice.thread], parts].concat().join("\0");
        format!("<{}.buildwright@{}>", hex::encode(&Sha256::digest(whole)[..16]), sender.domain())
    };
    let root = id(&[]);
    let earlier = notice.follows().map(|occasion| id(&[to, occasion]));
    let references = earlier.as_ref().map_or(root.clone(), |earlier| format!("{root} {earlier}"));

    // RFC 3834: out-of-office replies leave such mail alone.
    let automatic = HeaderName::new_from_ascii_str("Auto-Submitted");
    Message::builder()
        .message_id(Some(id(&[to, &notice.occasion])))
        .in_reply_to(earlier.unwrap_or(root))
        .references(references)
        .from(Mailbox::new(mail.from.name.clone(), sender.clone()))
        .to(Mailbox::new(None, recipient))
        .subject(one_line(&notice.subject))
        .raw_header(HeaderValue::new(automatic, "auto-generated".to_owned()))
        .header(ContentType::TEXT_PLAIN)
        .body(notice.body.clone())
        .map_err(|error| SendError::Refused(format!("it cannot be written as a mail: {error}")))
}

/// A commit's author chooses this text. Quotes and literals, in which almost anything may stand, are not worth the risk.
fn address(text: &str) -> Option<lettre::Address> {
    let is_odd = |next: char| next.is_control() || next.is_whitespace() || "\"<>[]".contains(next);
    Some(text.trim()).filter(|text| !text.contains(is_odd))?.parse().ok()
}

fn one_line(subject: &str) -> String {
    let shown = |next: char| if next.is_control() { ' ' } else { next };
    subject.chars().take(LONGEST_SUBJECT).map(shown).collect()
}
