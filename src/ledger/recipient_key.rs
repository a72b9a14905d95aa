//! The ledger's own secret, which hashes suppressed addresses and seals unsubscribe links.

use aws_lc_rs::{
    aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    hmac,
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use crate::model::{IdempotencyKey, ListName, Tenant};

/// What stays of a suppressed address after an erasure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AddressHash(pub(super) [u8; 16]);

pub struct RecipientKey {
    for_hashes: hmac::Key,
    for_links: LessSafeKey,
}

/// What an unsubscribe link holds. It needs no notification, so it works after retention.
#[derive(Debug, PartialEq)]
pub struct ListMember {
    pub tenant: Tenant,
    pub list: ListName,
    pub address: String,
}

impl RecipientKey {
    pub(super) fn new(secret: &[u8]) -> Self {
        let root = hmac::Key::new(hmac::HMAC_SHA256, secret);
        let derive = |purpose: &str| hmac::sign(&root, purpose.as_bytes());
        let for_links = UnboundKey::new(&AES_256_GCM_SIV, derive("links").as_ref());
        Self {
            for_hashes: hmac::Key::new(hmac::HMAC_SHA256, derive("hashes").as_ref()),
            for_links: LessSafeKey::new(for_links.expect("SHA-256 gives the 32 bytes of a key")),
        }
    }

    pub fn hash(&self, tenant: &Tenant, address: &str) -> AddressHash {
        let tag = hmac::sign(&self.for_hashes, format!("{tenant} {address}").as_bytes());
        AddressHash(std::array::from_fn(|index| tag.as_ref()[index]))
    }

    /// A key that stands for one recipient within `scope`, such as one campaign or one e-mail.
    pub fn key_within(&self, tenant: &Tenant, scope: &str, address: &str) -> IdempotencyKey {
        IdempotencyKey::from(self.hash(tenant, &format!("{scope}\0{address}")).0)
    }

    /// The token for a link. It is encrypted, so that no proxy's log gets the address.
    pub fn seal(&self, ListMember { tenant, list, address }: &ListMember) -> String {
        let mut bytes = format!("{tenant} {list} {address}").into_bytes();
        self.for_links
            .seal_in_place_append_tag(fixed_nonce(), Aad::empty(), &mut bytes)
            .expect("an address is far below the cipher's limit");
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    }

    /// `None` unless this ledger made the token.
    pub fn open(&self, token: &str) -> Option<ListMember> {
        let mut bytes = BASE64_URL_SAFE_NO_PAD.decode(token).ok()?;
        let text = self.for_links.open_in_place(fixed_nonce(), Aad::empty(), &mut bytes).ok()?;
        let mut parts = str::from_utf8(text).ok()?.splitn(3, ' ');
        Some(ListMember {
            tenant: parts.next()?.parse().ok()?,
            list: parts.next()?.parse().ok()?,
            address: parts.next()?.into(),
        })
    }
}

/// GCM-SIV stays safe when its nonce repeats. It then shows only that two tokens are the same.
fn fixed_nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; NONCE_LEN])
}
