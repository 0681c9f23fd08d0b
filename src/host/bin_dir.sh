# shellcheck shell=sh disable=SC2034,SC2154 # The scripts before and after this one set and use the variables.
# Sets $bin to the folder of quorate's programs, and $is_bin_in_use. It reads $link, $units and $wanted.

# Prints why no program can be installed in the folder $1, if there is a reason.
fault_of_bin_dir() {
    nearest=$1
    while [ -n "$nearest" ] && [ ! -e "$nearest" ] && [ ! -L "$nearest" ]; do nearest=${nearest%/*}; done
    if [ ! -d "$nearest/" ]; then
        echo "cannot be made, because $nearest is not a folder"
    elif [ ! -w "$nearest/" ]; then
        echo 'is read-only'
    else
        options=$(findmnt --noheadings --output OPTIONS --target "$nearest/" 2>/dev/null) || :
        # The last line is the mount on top.
        case ,${options##*[[:space:]]}, in *,noexec,*) echo 'is mounted with noexec' ;; esac
    fi
}

has_programs_in_default() {
    for unit in $units; do
        if [ -f "/etc/systemd/system/$unit" ] && read -r header <"/etc/systemd/system/$unit"; then
            case $header in '# Written by quorate'*) return ;; esac
        fi
    done
    [ -e /etc/etcd/quorate.json ] && [ -x /usr/local/bin/etcd ]
}

bin=/usr/local/bin is_bin_in_use=true
if [ -L "$link" ]; then
    bin=$(readlink -- "$link")
elif ! has_programs_in_default; then
    is_bin_in_use=false
    if [ -n "$wanted" ]; then
        bin=$wanted
    elif [ -n "$(fault_of_bin_dir "$bin")" ]; then
        bin=/opt/bin
    fi
fi
