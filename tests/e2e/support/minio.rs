//! A folder of its own in the MinIO that `scripts/test --all` starts, behind a link that can fail.

use std::fs;

use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt};
use protocol::TokenHash;

use super::farm::Site;
use super::proxy::Proxy;

pub struct Minio {
    /// The coordinator's way to it.
    pub link: Proxy,
    pub prefix: String,
    client: AmazonS3,
}

impl Minio {
    pub async fn new(site: &Site) -> Self {
        worker::cli::start_up();
        let client = AmazonS3Builder::new()
            .with_endpoint(format!("http://{}", variable("MINIO_ADDRESS")))
            .with_bucket_name(variable("MINIO_BUCKET"))
            .with_access_key_id(variable("MINIO_ACCESS_KEY"))
            .with_secret_access_key(variable("MINIO_SECRET_KEY"))
            .with_client_options(ClientOptions::new().with_allow_http(true))
            .build()
            .unwrap();
        Self::give_key(site);
        let prefix = format!("farm/{}", &TokenHash::of(&site.repo.url).to_string()[..16]);
        Self { link: Proxy::start(&variable("MINIO_ADDRESS")).await, prefix, client }
    }

    /// Writes the file `minio.key`.
    pub fn give_key(site: &Site) {
        fs::write(site.dir().join("minio.key"), variable("MINIO_SECRET_KEY") + "\r\n").unwrap();
    }

    /// The key `storage` of `server`, in YAML's flow style.
    pub fn storage(&self) -> String {
        let (bucket, prefix, endpoint) = (variable("MINIO_BUCKET"), &self.prefix, &self.link.url);
        format!(
            "storage: {{bucket: {bucket}, prefix: {prefix}, endpoint: '{endpoint}', \
             access_key: {{env: MINIO_ACCESS_KEY}}, secret_key: {{file: minio.key}}}}"
        )
    }

    /// Their names below the prefix, in order.
    pub async fn objects(&self) -> Vec<String> {
        let objects = self.client.list(Some(&self.prefix.as_str().into()));
        let names = objects.map_ok(|it| it.location.as_ref()[self.prefix.len() + 1..].to_owned());
        names.try_collect().await.unwrap()
    }

    pub async fn get(&self, name: &str) -> Vec<u8> {
        self.client.get(&self.path(name)).await.unwrap().bytes().await.unwrap().into()
    }

    pub async fn delete(&self, name: &str) {
        self.client.delete(&self.path(name)).await.unwrap();
    }

    fn path(&self, name: &str) -> Path {
        format!("{}/{name}", self.prefix).into()
    }
}

fn variable(name: &str) -> String {
    std::env::var(name).expect("scripts/test --all starts MinIO")
}
