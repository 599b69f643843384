#!/bin/bash
# Usage: librispeech.sh LIBRISPEECH DATA
# Lays out background, enroll, test, trials and spk2gender in DATA, as links into train-clean-100 and test-clean.
set -euo pipefail
corpus=$(cd "$1" && pwd)
mkdir -p "$2" && cd "$2"

link() { mkdir -p "$1" && ln -sf "${@:2}" "$1"; }
for reader in "$corpus"/train-clean-100/*/; do
  files=("$reader"*/*.flac)
  link "background/$(basename "$reader")" "${files[0]}"
done
for reader in "$corpus"/test-clean/*/; do
  part=enroll
  for chapter in "$reader"*/; do
    link "$part/$(basename "$reader")" "$chapter"*.flac
    part=test
  done
done

awk -F ' *[|] *' '!/^;/ {print $1, tolower($2)}' "$corpus/SPEAKERS.TXT" > spk2gender
printf '%s\n' test/*/*.flac | awk -F '[ /.]' -v readers="$(cd enroll && echo *)" '
  NR == FNR {sex[$1] = $2; count = split(readers, claim, " "); next}
  {for (i = 1; i <= count; i++) if (sex[claim[i]] == sex[$2]) print claim[i], $2 "/" $3, (claim[i] == $2 ? "" : "non") "target"}
' spk2gender - > trials
