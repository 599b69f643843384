# Formants from MFCCs: the paper's joint GMM, and the toolkit's best. README.md has the details.
include ../common.mk
$(call require,TRAIN OUT $(if $(filter-out bundled,$(or $(MAKECMDGOALS),all)),TEST))
$(call require,$(if $(filter noise all,$(or $(MAKECMDGOALS),all)),NOISE))

SNRS := 20 15 10 5 0 -5
CLUSTERS := 1 2 4 8 16 32 64
GMM := --covariance full --iterations 120 --tolerance 0.001
PREDICTOR :=
W := $(OUT)/work
GROUPS := everyone $(if $(SPK2GENDER),men)
NOISY := $(foreach system,paper matched best,$(SNRS:%=$(system)-%))

.PHONY: all paper best noise bundled
all: paper best noise $(addprefix $(OUT)/,summary.tsv clusters.tsv mean_error.png gross_errors.png spectra.png \
  tracks-clean.png tracks-noisy.png)
paper best: %: $(OUT)/%.h5 $(OUT)/%.json
noise: $(NOISY:%=$(OUT)/%.h5) $(NOISY:%=$(OUT)/%.json) $(OUT)/mean_error.tsv $(OUT)/gross_errors.tsv
bundled: $(OUT)/formants-8k.h5

# Features, in W/train and W/test
# $(call features,PART,AUDIO) is the rules for one part.
define features
$(W)/$(1)/audio-changed: $(2) $(call changed,$(2),$(W)/$(1)/audio-changed)
	mkdir -p $$(@D) && touch $$@
$(W)/$(1)/mfcc.h5: $(W)/$(1)/audio-changed
	speechtools extract-mfcc $(2) -o $$@
$(W)/$(1)/formants.h5: $(W)/$(1)/audio-changed
	speechtools track-formants $(2) -o $$@
$(W)/$(1)/f0.h5: $(W)/$(1)/audio-changed
	speechtools get-f0 $(2) -o $$@
$(W)/$(1)/mfcc-%.h5: $(W)/$(1)/audio-changed $(filter-out white,$(NOISE))
	speechtools add-noise $(2) --noise $(NOISE) --snr $$* --part $(1) -o $$@.audio
	speechtools extract-mfcc $$@.audio -o $$@
	rm -r $$@.audio
endef
$(eval $(call features,train,$(TRAIN)))
$(eval $(call features,test,$(TEST)))

# The reference: the clean speech's formants in its voiced frames
$(W)/%/everyone.h5: $(W)/%/formants.h5 $(W)/%/f0.h5
	speechtools paste $^ | speechtools select --where 'f0>0' --columns 'F[1-4]' -o $@
$(W)/%/men.h5: $(W)/%/everyone.h5 $(SPK2GENDER)
	speechtools select $< --match "$$(awk '$$2 ~ /^[mM]/ {printf "%s%s/*", n++ ? "," : "", $$1}' $(SPK2GENDER))" -o $@

# How many formants to model: four if 90% of the voiced frames have F4, else three.
frames = speechtools info $(1) | awk '$$1 == "frames" {print $$2}'
$(W)/%.count: $(W)/train/%.h5
	all=$$($(call frames,$<)) && four=$$(speechtools select $< --where 'F4>0' | $(frames)) && \
	  echo $$((10 * four >= 9 * all ? 4 : 3)) > $@

# Models. $(call joint,K) trains on the prerequisites: MFCCs, a reference and a count.
joint = speechtools paste --common $(filter %.h5,$^) | \
  speechtools select --columns "c[0-9]*,logE,F[1-$$(cat $(filter %.count,$^))]" | \
  speechtools train-gmm --components $(1) $(GMM) -o $@
$(W)/everyone-%.gmm: $(W)/train/mfcc.h5 $(W)/train/everyone.h5 $(W)/everyone.count
	$(call joint,$*)
$(W)/men-%.gmm: $(W)/train/mfcc.h5 $(W)/train/men.h5 $(W)/men.count
	$(call joint,$*)
$(W)/matched-%.gmm: $(W)/train/mfcc-%.h5 $(W)/train/everyone.h5 $(W)/everyone.count
	$(call joint,32)
$(OUT)/predictor.h5: $(W)/everyone.count
	speechtools train-predictor $(TRAIN) --formants $$(cat $<) $(PREDICTOR) -o $@
$(OUT)/formants-8k.h5: $(W)/train/audio-changed
	speechtools train-predictor $(TRAIN) --formants 3 --rate 8000 $(PREDICTOR) -o $@

# Predictions for every frame, and their errors
predict = speechtools predict-formants $< --model $(word 2,$^) -o $@
$(OUT)/paper.h5: $(W)/test/mfcc.h5 $(W)/everyone-32.gmm
	$(predict)
$(OUT)/best.h5: $(W)/test/mfcc.h5 $(OUT)/predictor.h5
	$(predict)
$(OUT)/paper-%.h5: $(W)/test/mfcc-%.h5 $(W)/everyone-32.gmm
	$(predict)
$(OUT)/matched-%.h5: $(W)/test/mfcc-%.h5 $(W)/matched-%.gmm
	$(predict)
$(OUT)/best-%.h5: $(W)/test/mfcc-%.h5 $(OUT)/predictor.h5
	$(predict)
$(OUT)/%.json: $(OUT)/%.h5 $(W)/test/everyone.h5
	speechtools formant-error $< --reference $(word 2,$^) --json -o $@

include tables.mk
