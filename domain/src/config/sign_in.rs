//! Who may read the dashboard, and how people sign in to it.

use super::Secret;
use crate::name::RepositoryName;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Readers {
    #[default]
    Public,
    SignedIn,
}

/// An OAuth application on a forge. Logins have no `@`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignIn {
    /// It exists, and the application is on its forge.
    pub repository: RepositoryName,
    pub client_id: String,
    pub client_secret: Secret,
    pub admins: Vec<String>,
    pub viewers: Vec<String>,
    /// Every account on the forge is a viewer.
    pub admits_anybody: bool,
}
