//! Who is signed in. A session says who, and never what they may do: that is worked out for each request.

use anyhow::Result;
use jiff::Timestamp;
use protocol::TokenHash;

use super::{Db, Tx};

/// For one token or account. Past it, those that would end first end now.
const MOST_SESSIONS: u32 = 50;

pub enum Holder {
    Token(TokenHash),
    /// `site` is the forge's address.
    Account {
        site: String,
        id: i64,
        login: String,
    },
}

impl Db {
    pub async fn session(&mut self, key: TokenHash, now: Timestamp) -> Result<Option<Holder>> {
        let sql = "SELECT * FROM sessions WHERE key_sha256 = $1 AND expires_at > $2";
        self.optional(sql, &[&key.to_string(), &now], |row| {
            let holder: String = row.get("holder")?;
            Ok(match row.optional("login")? {
                Some(login) => {
                    Holder::Account { site: row.get("site")?, id: holder.parse()?, login }
                }
                None => Holder::Token(holder.parse()?),
            })
        })
        .await
    }
}

impl Tx {
    pub async fn add_session(
        &mut self,
        key: TokenHash,
        holder: &Holder,
        expires_at: Timestamp,
    ) -> Result<()> {
        let (holder, site, login) = match holder {
            Holder::Token(hash) => (hash.to_string(), None, None),
            Holder::Account { site, id, login } => {
                (id.to_string(), Some(site.as_str()), Some(login.as_str()))
            }
        };
        self.execute("DELETE FROM sessions WHERE expires_at <= $1", &[&Timestamp::now()]).await?;
        // Rights go by login, so a session must not outlast what we know of a renaming.
        let sql =
            "DELETE FROM sessions WHERE site = $1 AND (holder = $2) <> (LOWER(login) = LOWER($3))";
        self.execute(sql, &[&site, &holder, &login]).await?;
        let sql = "DELETE FROM sessions WHERE holder = $1 AND key_sha256 NOT IN (
                       SELECT key_sha256 FROM sessions WHERE holder = $1 ORDER BY expires_at DESC LIMIT $2)";
        self.execute(sql, &[&holder, &(MOST_SESSIONS - 1)]).await?;
        let sql = "INSERT INTO sessions (key_sha256, holder, site, login, expires_at) VALUES ($1, $2, $3, $4, $5)";
        self.execute(sql, &[&key.to_string(), &holder, &site, &login, &expires_at]).await.map(drop)
    }

    pub async fn end_session(&mut self, key: TokenHash) -> Result<bool> {
        self.execute("DELETE FROM sessions WHERE key_sha256 = $1", &[&key.to_string()]).await
    }
}
