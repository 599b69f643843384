# The paper's experiments: the other systems, the DET plots and the table of `all`.

# Its nine features, "F0 Base", and their variants
nine = speechtools paste $^ | speechtools select --where '0<f0<350' --columns 'f0,F[1-4],B[1-4]' | \
  speechtools rescale --log f0 --radians 'F?,B?' -o $@
$(W)/%/esps.h5: $(W)/%/audio
	speechtools track-formants $(AUDIO) --preset esps -o $@
$(W)/%/base.h5: $(W)/%/f0.h5 $(W)/%/esps.h5
	$(nine)
$(W)/%/base-deltas.h5: $(W)/%/base.h5
	speechtools add-deltas $< --window 1 --drop-edges -o $@
$(W)/%/base-df0.h5: $(W)/%/base.h5
	speechtools add-deltas $< --window 1 --drop-edges --columns log_f0 -o $@
$(W)/%/denoised-f0.h5 $(W)/%/denoised-esps.h5: $(W)/%/audio
	rm -rf $(@D)/denoised && speechtools denoise $(AUDIO) -o $(@D)/denoised
	speechtools get-f0 $(@D)/denoised -o $(@D)/denoised-f0.h5
	speechtools track-formants $(@D)/denoised --preset esps -o $(@D)/denoised-esps.h5
	rm -r $(@D)/denoised
$(W)/%/base-denoised.h5: $(W)/%/denoised-f0.h5 $(W)/%/denoised-esps.h5
	$(nine)

# Variants of the MFCCs
$(W)/%/mfcc-no-cms.h5: $(W)/%/cepstra.h5
	$(call speech,$<) -o $@
$(W)/%/mfcc-static.h5: $(W)/%/cepstra.h5
	speechtools select $< --speech --drop logE -o $@
$(W)/%/combined.h5: $(W)/%/mfcc.h5 $(W)/%/base.h5
	speechtools paste $^ -o $@

# Codebooks; adaptation of weights, means and variances; and Hnorm, which with no HANDSETS is Z-norm
$(W)/%-vq.ubm: $(W)/background/%.h5
	speechtools train-vq $< --words $(COMPONENTS) -o $@
$(W)/%-vq.speakers: $(W)/enroll/%.h5 $(W)/%-vq.ubm
	$(enroll) -o $@
$(OUT)/%-vq.scores: $(W)/test/%.h5 $(W)/%-vq.speakers $(TRIALS)
	$(verify)
$(W)/%-wmv.speakers: $(W)/enroll/%.h5 $(W)/%.ubm
	$(enroll) --adapt all -o $@
$(OUT)/%-wmv.scores: $(W)/test/%.h5 $(W)/%-wmv.speakers $(TRIALS)
	$(verify)
$(W)/%.cohort: $(W)/background/%.h5 $(W)/%.speakers
	speechtools verify $< --speakers $(word 2,$^) -o $@
$(OUT)/%-hnorm.scores: $(OUT)/%.scores $(W)/%.cohort $(HANDSETS)
	speechtools norm-scores $< --z-cohort $(word 2,$^) $(HANDSETS:%=--handsets %) -o $@

# The systems of each figure. The paper's Figure 2 is Figure 1 on another corpus.
figure1 := mfcc base base-vq
figure3 := base base-deltas base-df0
figure4 := base base-denoised
figure5 := base base-hnorm mfcc mfcc-hnorm
figure6 := base base-wmv mfcc mfcc-wmv
figure7 := base mfcc combined
figure8 := base mfcc mfcc-no-cms mfcc-static
overview := base formants mfcc best $(if $(MODEL),embeddings)
FIGURES := figure1 figure3 figure4 figure5 figure6 figure7 figure8 overview
scores = $(patsubst %,$(OUT)/%.scores,$(1))

.PHONY: figures
figures: $(FIGURES:%=$(OUT)/%.png)
$(foreach figure,$(FIGURES),$(eval $(OUT)/$(figure).png: $(call scores,$($(figure)))))
$(FIGURES:%=$(OUT)/%.png):
	speechtools det $^ --trials $(TRIALS) --plot $@ > /dev/null
$(OUT)/summary.tsv: $(call scores,$(sort $(foreach figure,$(FIGURES),$($(figure))))) $(SPK2GENDER)
	speechtools det $(filter %.scores,$^) --trials $(TRIALS) $(SPK2GENDER:%=--by %) -o $@
