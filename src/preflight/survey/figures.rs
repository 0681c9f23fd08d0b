//! The memory, cores, swap and name of a system. The figures of a remote host come from /proc. The figures of this
//! machine come from sysinfo, because not every controller has /proc.

use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use super::Survey;

/// Sizes are in bytes. A figure that could not be read is `None`.
#[derive(Debug, Clone, Default)]
pub struct Figures {
    pub total_memory: Option<u64>,
    pub available_memory: Option<u64>,
    pub cores: Option<u64>,
    pub swap: Option<SwapState>,
    pub os_name: Option<String>,
}

#[derive(Debug, Clone, Copy)]
pub enum SwapState {
    Off,
    On { size: u64, used: u64 },
}

impl Figures {
    /// Reads the files of /proc, /sys and /etc that `host.sh` printed.
    pub fn from_proc(survey: &Survey) -> Self {
        let os_name = survey.lines("/etc/os-release").find_map(|line| line.strip_prefix("PRETTY_NAME="));
        Self {
            total_memory: meminfo(survey, "MemTotal"),
            available_memory: meminfo(survey, "MemAvailable"),
            cores: survey.lines("/sys/devices/system/cpu/online").next().and_then(count_cores),
            // A kernel without support for swap has no /proc/swaps, so /proc/meminfo shows whether /proc was readable.
            swap: survey.get("/proc/meminfo").map(|_| swap_state(survey)),
            os_name: os_name.map(|name| name.trim_matches(['"', '\'']).to_owned()),
        }
    }

    /// Measures this machine with sysinfo. `survey` supplies the name in /etc/os-release, and supplies every figure if
    /// sysinfo fails.
    pub fn of_this_machine(survey: &Survey) -> Self {
        let from_proc = Self::from_proc(survey);
        let wanted =
            RefreshKind::nothing().with_memory(MemoryRefreshKind::everything()).with_cpu(CpuRefreshKind::nothing());
        let Ok(system) = System::new_with_specifics(wanted) else { return from_proc };
        let swap = match system.total_swap() {
            0 => from_proc.swap.unwrap_or(SwapState::Off),
            size => SwapState::On { size, used: system.used_swap() },
        };
        Self {
            total_memory: Some(system.total_memory()),
            available_memory: Some(system.available_memory()),
            cores: Some(system.cpus().len() as u64).filter(|cores| *cores > 0),
            swap: Some(swap),
            os_name: from_proc.os_name.or_else(|| System::long_os_version().ok()),
        }
    }
}

/// Returns a value of /proc/meminfo, in bytes.
fn meminfo(survey: &Survey, key: &str) -> Option<u64> {
    let value = survey.lines("/proc/meminfo").find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
    Some(value.split_whitespace().next()?.parse::<u64>().ok()?.saturating_mul(1024))
}

/// Adds up the lines of /proc/swaps. Each line ends with the size, the used part and the priority of one swap area.
fn swap_state(survey: &Survey) -> SwapState {
    let areas = || survey.lines("/proc/swaps").skip(1);
    let total = |from_end| {
        let kibibytes = areas().filter_map(|area| area.split_whitespace().nth_back(from_end)?.parse::<u64>().ok());
        kibibytes.fold(0, u64::saturating_add).saturating_mul(1024)
    };
    if areas().next().is_some() { SwapState::On { size: total(2), used: total(1) } } else { SwapState::Off }
}

/// Counts the cores in one of the kernel's lists, such as `0-3,8`.
fn count_cores(list: &str) -> Option<u64> {
    list.split(',').try_fold(0, |sum: u64, range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        sum.checked_add(last.parse::<u64>().ok()?.checked_sub(first.parse().ok()?)?)?.checked_add(1)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn cores_are_counted_from_ranges() {
        assert_eq!(["0", "0-3,8", "3-1", ""].map(super::count_cores), [Some(1), Some(5), None, None]);
    }
}
