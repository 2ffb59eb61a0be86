//! `server.storage`: the bucket for finished builds' files, and its keys.

use std::fmt;

use serde_json::Value as Json;
use url::Url;

use super::Secret;
use super::forms::SecretForm;
use super::mistake::Mistake;
use super::node::Node;
use super::read::{At, Read, Reader, record};
use super::schema::Schema;
use super::values::{parsed, scalars};

/// S3 allows an object's whole name 1,024 bytes.
const LONGEST_PREFIX: usize = 500;
const USUAL_REGION: &str = "us-east-1";

/// The bucket that the logs and artifacts of finished builds move to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Storage {
    pub bucket: String,
    /// With no `/` at either end. It may be empty.
    pub prefix: String,
    /// Absent for Amazon's own.
    pub endpoint: Option<Url>,
    pub region: String,
    pub access_key: Secret,
    pub secret_key: Secret,
}

record!(StorageKeys, "`storage`" {
    /// The bucket's name. It must exist.
    bucket: BucketName,
    /// A folder in it. Default: none.
    prefix: Option<Prefix>,
    /// The store's address, without the bucket. Default: Amazon S3's, in `region`.
    endpoint: Option<At<Url>>,
    /// Default: us-east-1.
    region: Option<Region>,
    /// The access key's id: `{env: NAME}` or `{file: PATH}`. No other credentials are ever looked for.
    access_key: SecretForm,
    /// Its secret: `{env: NAME}` or `{file: PATH}`.
    secret_key: SecretForm,
});

pub struct BucketName(String);
pub struct Prefix(String);
pub struct Region(String);

scalars! {
    BucketName, "a bucket's name", |text| {
        let help = "it is like `ci-logs`; a folder goes in `prefix`, and an address in `endpoint`";
        is_word(text.trim()).then(|| Self(text.trim().to_owned())).ok_or(help)
    };
    Region, "a region", |text| {
        is_word(text.trim()).then(|| Self(text.trim().to_owned())).ok_or("it is like `eu-west-1`")
    };
    Prefix, "a prefix", prefix;
}

fn prefix(text: &str) -> Result<Prefix, String> {
    let folders = Vec::from_iter(text.trim().split('/').filter(|folder| !folder.is_empty()));
    let is_valid = text.len() <= LONGEST_PREFIX && folders.iter().copied().all(is_word);
    is_valid.then(|| Prefix(folders.join("/"))).ok_or_else(|| {
        format!(
            "it is like `ci/llvm`: up to {LONGEST_PREFIX} letters, digits, `.`, `_`, `-` and `/`"
        )
    })
}

fn is_word(text: &str) -> bool {
    text.len() <= 255
        && !text.trim_matches('.').is_empty()
        && text.chars().all(|next| next.is_ascii_alphanumeric() || "._-".contains(next))
}

impl StorageKeys {
    pub fn resolve(self, reader: &mut Reader) -> Storage {
        let bucket = self.bucket.0;
        if let Some(endpoint) = self.endpoint.as_ref().filter(|url| names_bucket(url, &bucket)) {
            let message = format!(
                "this address names the bucket, so objects would go under `{bucket}/{bucket}`"
            );
            let help = "give the store's address alone; a folder goes in `prefix`";
            reader.report(Mistake::new(endpoint.at, message).help(help));
        }
        Storage {
            bucket,
            prefix: self.prefix.map(|prefix| prefix.0).unwrap_or_default(),
            endpoint: self.endpoint.map(|url| url.value),
            region: self.region.map_or_else(|| USUAL_REGION.to_owned(), |region| region.0),
            access_key: self.access_key.0,
            secret_key: self.secret_key.0,
        }
    }
}

/// Only Amazon's hosts are known to start with a bucket. Elsewhere `ci.example.org` may well have one named `ci`.
fn names_bucket(endpoint: &Url, bucket: &str) -> bool {
    let host = endpoint.host_str().unwrap_or_default();
    endpoint.path().split('/').any(|folder| folder == bucket)
        || (host.starts_with(&format!("{bucket}.s3")) && host.ends_with(".amazonaws.com"))
}

impl fmt::Display for Storage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let slash = if self.prefix.is_empty() { "" } else { "/" };
        write!(out, "s3://{}{slash}{}", self.bucket, self.prefix)
    }
}

#[cfg(test)]
mod tests {
    use crate::config::{self, Config, Secret};

    const KEYS: &str = "access_key: {env: ID}, secret_key: {env: KEY}";

    fn read(keys: &str) -> Result<Config, String> {
        config::from_text(&format!("server: {{storage: {{{keys}}}}}\nbuilders: {{}}"))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn a_prefix_is_the_same_with_any_slashes_and_both_keys_count_as_secrets() {
        for (prefix, address) in
            [("ci/llvm", "s3://b/ci/llvm"), ("/ci//llvm/", "s3://b/ci/llvm"), ("/", "s3://b")]
        {
            let config = read(&format!("bucket: b, prefix: {prefix}, {KEYS}")).unwrap();
            assert_eq!(
                Vec::from_iter(config.secrets().filter_map(Secret::variable)),
                ["ID", "KEY"]
            );
            assert_eq!(config.server.storage.unwrap().to_string(), address);
        }
    }

    #[test]
    fn a_mistake_in_the_storage_settings_is_named() {
        for (keys, said) in [
            ("bucket: b".to_owned(), "`storage` needs `access_key`"),
            (
                "bucket: b, access_key: {env: ID}, secret_key: abc".to_owned(),
                "never holds a secret",
            ),
            (format!("bucket: 's3://b/ci', {KEYS}"), "a folder goes in `prefix`"),
            (format!("bucket: b, prefix: ../other, {KEYS}"), "is not a prefix"),
            (format!("bucket: b, region: US East, {KEYS}"), "is not a region"),
            (format!("bucket: b, endpoint: 'minio:9000', {KEYS}"), "is not a web address"),
        ] {
            let error = read(&keys).unwrap_err();
            assert!(error.contains(said), "{keys}: {error}");
        }
    }

    #[test]
    fn an_endpoint_that_names_the_bucket_is_refused() {
        let at = |endpoint| read(&format!("bucket: ci, endpoint: 'https://{endpoint}', {KEYS}"));
        for endpoint in
            ["m.org/ci", "m.org/s3/ci/", "m.org/ci/llvm", "ci.s3.eu-west-1.amazonaws.com"]
        {
            assert!(at(endpoint).unwrap_err().contains("would go under `ci/ci`"), "{endpoint}");
        }
        for endpoint in ["ci.example.org", "m.org/ci-store", "s3.amazonaws.com"] {
            assert!(at(endpoint).is_ok(), "{endpoint}");
        }
    }
}
