#!/bin/bash
# The main pipelines on synthetic speech: demo.sh DIRECTORY. It prints their metrics and writes the plots there.
set -euo pipefail
mkdir -p "$1"
cd "$1"
print_title() { printf '\n== %s\n' "$1"; }

print_title "Synthesizing 18 speakers, and analyzing them"
speechtools synthesize --speakers 18 --rate 8000 -o corpus
speechtools track-formants corpus/audio -o formants.h5 &
speechtools get-f0 corpus/audio -o f0.h5
speechtools extract-mfcc corpus/audio -o mfcc.h5
wait $!

print_title "Tracked formants against the truth (%)"
speechtools select corpus/truth.h5 --columns 'F[1-3]' -o truth.h5
speechtools select formants.h5 --columns 'F[1-3]' | speechtools formant-error --reference truth.h5
speechtools plot formants.h5 f0.h5 --audio corpus/audio --segments corpus/audio --key s01/01 -o tracks.png
speechtools measure formants.h5 --segments corpus/audio --lobanov -o vowels.csv
speechtools plot --vowels vowels.csv -o vowels.png

print_title "Formants predicted from the MFCCs of unseen speakers (%)"
speechtools paste mfcc.h5 formants.h5 f0.h5 |
  speechtools select --match 's0*' --where 'f0>0' --columns 'c[0-9]*,logE,F[1-2]' |
  speechtools train-gmm -q --components 8 --covariance full -o joint.h5
speechtools select mfcc.h5 --match 's1*' | speechtools predict-formants --model joint.h5 -o predicted.h5
speechtools select truth.h5 --match 's1*' | speechtools formant-error predicted.h5 --reference -

print_title "Speaker verification, enrolled on one recording and tested on the others"
speechtools add-deltas mfcc.h5 | speechtools select --speech --drop '*logE*' | speechtools normalize -o features.h5
speechtools select features.h5 --match '*/01' -o enroll.h5
speechtools train-gmm -q enroll.h5 --components 32 -o ubm.h5
speechtools enroll enroll.h5 --ubm ubm.h5 -o speakers.h5
grep -v '/01' corpus/trials >trials
speechtools verify features.h5 --speakers speakers.h5 --trials trials -o mfcc.scores
speechtools det mfcc.scores --trials trials --plot det.png

print_title "Vowels of unseen speakers, by HMMs on the 8 MFCCs with the highest F-ratios"
speechtools extract-mfcc corpus/audio --segments corpus/segments --no-c0 --energy none -o tokens.h5
speechtools select tokens.h5 --match 's0*' |
  speechtools fratio-select --labels corpus/utt2label --top 8 --plot fratio.png |
  speechtools train-hmm -q --labels corpus/utt2label -o hmm.h5
speechtools select tokens.h5 --match 's1*' |
  speechtools classify --model hmm.h5 --labels corpus/utt2label --plot confusions.png -o predicted.labels

print_title "All of this speech was synthetic. The plots:"
ls "$PWD"/*.png
