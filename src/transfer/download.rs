//! With `downloads: hosts`, a host fetches each release with curl, and the controller judges the checksum.

use std::time::Duration;

use tokio::task::block_in_place;

use super::{Transfers, spool::Spool};
use crate::{
    artifact::{Download, archive::is_tarball},
    error::{Error, ErrorId, Result},
    host::Host,
    report::Event,
    ssh::{Input, Script},
};

/// curl itself gives up long before this on a transfer that stalls.
const TIME_LIMIT: Duration = Duration::from_secs(3600);

impl Transfers<'_> {
    /// Returns the folder that has the download's programs. Each download is made only once.
    pub(super) async fn download(&self, spool: &Spool, download: &Download) -> Result<String> {
        if let Some(folder) = spool.downloads.borrow().get(&download.cache_key()) {
            return Ok(folder.clone());
        }
        spool.take_own_copies(&[]).await?;
        let (host, folder) = (&spool.host, format!("{}/download-{}", spool.folder, spool.downloads.borrow().len()));
        let (file, listed) = (format!("{folder}.part"), self.listed_sum(download).await?);
        self.report.event(Some(host.name.as_str()), Event::Progressed, format!("downloading {}", download.label));
        curl(host, download, &file).await?;
        download.verify(&spool.checksum(&file).await?, listed, self.report).map_err(|error| error.on(&host.name))?;
        let script = Script::new("unpack a download", include_str!("unpack.sh")).args([&file, &folder]);
        host.run(script.arg(is_tarball(download.url.file_name())).args(download.product.programs).timeout(TIME_LIMIT))
            .await?;
        spool.downloads.borrow_mut().insert(download.cache_key(), folder.clone());
        Ok(folder)
    }

    /// The controller reads the list, so that a host is never held to a checksum that came the same way as its file.
    async fn listed_sum(&self, download: &Download) -> Result<Option<String>> {
        let mut known = self.listed_sums.lock().await;
        let sum =
            known.get(&download.cache_key()).cloned().map_or_else(|| block_in_place(|| download.listed_sum()), Ok)?;
        known.insert(download.cache_key(), sum.clone());
        Ok(sum)
    }
}

/// Requires that the host can make the download, without making it.
pub async fn probe_from_host(host: &Host, download: &Download) -> Result<()> {
    curl(host, download, "").await
}

/// With an empty `path`, only the file's first byte is requested.
async fn curl(host: &Host, download: &Download, path: &str) -> Result<()> {
    let script = Script::new("download a release", include_str!("curl.sh")).arg(path).timeout(TIME_LIMIT);
    let output = host.run(script.input(Input::Bytes(download.url.curl_config().into_bytes()))).await?;
    let error = match output.trim() {
        "" => return Ok(()),
        "404" | "410" => download.not_found(),
        why => Error::preflight(ErrorId::Download, format!("cannot download {}: {why:.300}", download.url))
            .help("give the host curl and a way to that server, with any proxy in /root/.curlrc, or set `downloads: controller`"),
    };
    Err(error.on(&host.name))
}
