//! Gives a certificate exactly its CA's name as the issuer.
//!
//! Go and rustls find a certificate's CA by comparing the names' bytes. rcgen keeps a name as a map with one value for
//! each attribute, so it cannot write `DC=example, DC=com` or two `OU`s.

use rcgen::{KeyPair, SigningKey};

/// The index of the issuer in the signed part. It follows the version, the serial number and the algorithm (RFC 5280,
/// 4.1).
const ISSUER_FIELD: usize = 3;

/// Returns `certificate` with the DER-encoded `name` as its issuer, signed again with the CA's `key`.
pub fn replace(certificate: &[u8], name: &[u8], key: &KeyPair) -> Option<Vec<u8>> {
    let [signed, algorithm, _signature] = <[Vec<u8>; 3]>::try_from(split(certificate)?).ok()?;
    let mut fields = split(&signed)?;
    *fields.get_mut(ISSUER_FIELD)? = name.to_vec();
    let signed = join(&fields);
    let signature = key.sign(&signed).ok()?;
    let signature = yasna::construct_der(|writer| writer.write_bitvec_bytes(&signature, signature.len() * 8));
    Some(join(&[signed, algorithm, signature]))
}

fn split(sequence: &[u8]) -> Option<Vec<Vec<u8>>> {
    yasna::parse_der(sequence, |reader| reader.collect_sequence_of(|field| field.read_der())).ok()
}

fn join(fields: &[Vec<u8>]) -> Vec<u8> {
    yasna::construct_der(|writer| {
        writer.write_sequence(|sequence| fields.iter().for_each(|field| sequence.next().write_der(field)));
    })
}
