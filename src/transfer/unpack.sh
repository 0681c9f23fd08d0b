#!/bin/sh
# Puts the programs of a verified download at the top of a new folder.
# Arguments: the download, the folder, `true` for a tarball, and the names of the programs.
file=$1 folder=$2 is_tarball=$3
shift 3
mkdir -m 700 -- "$folder"
if [ "$is_tarball" != true ]; then exec mv -T -- "$file" "$folder/$1"; fi

mkdir -- "$folder/all"
tar -xzf "$file" -C "$folder/all" --no-same-owner --no-same-permissions
for program; do
    for path in "$folder/all/$program" "$folder"/all/*/"$program" "$folder"/all/*/*/"$program"; do
        if [ -f "$path" ] && [ ! -L "$path" ]; then mv -T -- "$path" "$folder/$program"; fi
    done
done
rm -rf -- "$file" "$folder/all"
