//! TLS settings from PEM files.

use std::{path::Path, sync::Arc};

use rustls_platform_verifier::Verifier;
use tokio_rustls::{
    TlsAcceptor, TlsConnector,
    rustls::{
        ClientConfig, ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

use super::{config_files, diagnostic::Diagnostic};

/// `key` is the config key that names the file.
pub fn read_certificates(
    key: &str,
    path: &Path,
) -> Result<Vec<CertificateDer<'static>>, Diagnostic> {
    let mistake = |why: String| Diagnostic::new(key, format!("{} {why}", path.display()));
    config_files::note(path);
    let certificates =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match certificates.map_err(|error| mistake(format!("cannot be read as PEM: {error}")))? {
        certificates if certificates.is_empty() => {
            Err(mistake("holds no certificate in PEM form".into()))
        }
        certificates => Ok(certificates),
    }
}

/// For a listener. The paths are the values of the keys `cert_file` and `key_file`.
pub fn acceptor(cert_file: &Path, key_file: &Path) -> Result<TlsAcceptor, Diagnostic> {
    config_files::note(key_file);
    let chain = read_certificates("cert_file", cert_file)?;
    let mistake =
        |why: String| Diagnostic::new("key_file", format!("{} {why}", key_file.display()));
    let key = PrivateKeyDer::from_pem_file(key_file)
        .map_err(|error| mistake(format!("cannot be read as an unencrypted PEM key: {error}")))?;
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| mistake(format!("does not fit `cert_file`: {error}")))?;
    Ok(Arc::new(config).into())
}

/// For a client that trusts these certificates beside the system's.
pub fn connector(extra_roots: &[CertificateDer<'static>]) -> anyhow::Result<TlsConnector> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = Verifier::new_with_extra_roots(extra_roots.to_vec(), provider.clone())?;
    // rustls calls any verifier but its own dangerous. This one is the operating system's.
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    Ok(Arc::new(config).into())
}
