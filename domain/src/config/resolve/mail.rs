//! Resolves and checks `server.mail`.

use url::Host;

use crate::config::mistake::Mistake;
use crate::config::read::{At, Reader};
use crate::config::{Login, Mail, MailTls, keys};

const IMPLICIT_TLS_PORT: u16 = 465;

pub fn mail(At { at, value: keys }: At<keys::Mail>, reader: &mut Reader) -> Option<Mail> {
    let port = keys.port.map(u16::from);
    let usual = if port == Some(IMPLICIT_TLS_PORT) { MailTls::Implicit } else { MailTls::Starttls };
    let tls = keys.tls.unwrap_or(usual);
    let login = match (keys.user, keys.password) {
        (Some(user), Some(password)) => Some(Login { user, password: password.0 }),
        (None, None) => None,
        _ => return reader.refuse(Mistake::new(at, "`user` and `password` go together")),
    };
    if tls == MailTls::None && login.is_some() && !is_this_machine(&keys.host) {
        let mistake = Mistake::new(at, "with `tls: none`, anyone on the way could read `password`");
        return reader.refuse(mistake.help("use `tls: starttls` or `tls: implicit`"));
    }
    if tls == MailTls::None && keys.ca_file.is_some() {
        return reader.refuse(Mistake::new(at, "`ca_file` has no use with `tls: none`"));
    }
    let port = port.unwrap_or(match tls {
        MailTls::Starttls => 587,
        MailTls::Implicit => IMPLICIT_TLS_PORT,
        MailTls::None => 25,
    });
    let host = keys.host.to_string().trim_matches(['[', ']']).to_owned();
    Some(Mail { host, port, tls, ca_file: keys.ca_file, login, from: keys.from })
}

fn is_this_machine(host: &Host) -> bool {
    match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    }
}

#[cfg(test)]
mod tests {
    use crate::config::{self, Mail, MailTls};

    const FROM: &str = "from: ci@example.org";
    const LOGIN: &str = "user: ci, password: {env: SMTP}";

    fn read(keys: &str) -> Result<Mail, String> {
        let config = config::from_text(&format!("server: {{mail: {{{keys}}}}}\nbuilders: {{}}"));
        config.map(|config| config.server.mail.unwrap()).map_err(|error| error.to_string())
    }

    #[test]
    fn mail_is_encrypted_unless_the_file_says_otherwise() {
        for (keys, tls, port) in [
            ("", MailTls::Starttls, 587),
            ("port: 25", MailTls::Starttls, 25),
            ("port: 465", MailTls::Implicit, 465),
            ("tls: Implicit", MailTls::Implicit, 465),
            ("tls: none", MailTls::None, 25),
        ] {
            let mail = read(&format!("host: smtp.example.org, {FROM}, {keys}")).unwrap();
            assert_eq!((mail.tls, mail.port), (tls, port), "{keys}");
        }
        let local = read(&format!("host: '::1', tls: none, {FROM}, {LOGIN}")).unwrap();
        assert_eq!(local.host, "::1");
    }

    #[test]
    fn the_sender_may_have_a_name() {
        let from = read("host: h, from: '\"CI, LLVM\" <ci@example.org> '").unwrap().from;
        assert_eq!((from.name.as_deref(), &*from.address), (Some("CI, LLVM"), "ci@example.org"));
    }

    #[test]
    fn a_mistake_in_the_mail_settings_is_named() {
        for (keys, said) in [
            (format!("host: 'smtp.example.org:587', {FROM}"), "the port goes in `port`"),
            (format!("host: 'smtp://example.org', {FROM}"), "is not a host"),
            (format!("host: h, port: 70000, {FROM}"), "from 1 to 65535"),
            ("host: h, from: ci".to_owned(), "is not a mail address"),
            (format!("host: h, user: ci, {FROM}"), "`user` and `password` go together"),
            (format!("host: h, user: ci, password: hunter2, {FROM}"), "never holds a secret"),
            (format!("host: h, tls: none, {LOGIN}, {FROM}"), "could read `password`"),
            (format!("host: h, tls: none, ca_file: ca.pem, {FROM}"), "has no use"),
        ] {
            let error = read(&keys).unwrap_err();
            assert!(error.contains(said), "{keys}: {error}");
        }
    }
}
