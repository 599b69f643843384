# Vowel classification: the paper's F-ratio selection and HMMs, and the toolkit's best. README.md has the details.
include ../common.mk
$(call require,TRAIN TEST OUT)

.PHONY: all paper best
all: $(addprefix $(OUT)/,paper.labels best.labels paper.tsv best.tsv fratio.tsv holdout-plain.tsv holdout-partial.tsv)
paper best: %: $(OUT)/%.labels

# Features. At 8 kHz, all bands of the MFCCs cover the frequencies where vowels differ.
paper.analysis := extract-mfcc --rate 8000 --window 0.03 --no-c0 --energy none
mfcc.analysis := extract-mfcc --rate 8000 --coefficients 8 --no-c0
f0.analysis := get-f0
formants.analysis := track-formants

# $(call feature_rule,PART,DIRECTORY,NAME) is the rule for OUT/PART/NAME.h5.
define feature_rule
$(OUT)/$(1)/$(3).h5: $(2)/segments $(call changed,$(2)/audio,$(OUT)/$(1)/$(3).h5)
	mkdir -p $$(@D)
	speechtools $($(3).analysis) $(2)/audio --segments $$< -o $$@
endef
$(foreach name,paper mfcc f0 formants,$(eval $(call feature_rule,train,$(TRAIN),$(name))))
$(foreach name,paper mfcc f0 formants,$(eval $(call feature_rule,test,$(TEST),$(name))))

$(OUT)/%/best.h5: $(OUT)/%/mfcc.h5 $(OUT)/%/f0.h5 $(OUT)/%/formants.h5
	speechtools paste $^ | speechtools select --columns 'c[0-9]*,logE,f0,F[1-3]' -o $@

# Models
HMM := --states 5 --covariance full

$(OUT)/paper-model.h5: $(OUT)/train/paper.h5 $(TRAIN)/utt2label
	speechtools fratio-select $< --labels $(TRAIN)/utt2label --top 8 | \
	  speechtools train-hmm --labels $(TRAIN)/utt2label $(HMM) -o $@

$(OUT)/best-model.h5: $(OUT)/train/best.h5 $(TRAIN)/utt2label $(TRAIN)/utt2spk
	speechtools train-lda $< --labels $(TRAIN)/utt2label --utt2spk $(TRAIN)/utt2spk -o $@

# Labels, and with TEST's own labels the accuracy and confusions
classify = speechtools classify $< --model $(OUT)/$*-model.h5 $(addprefix --utt2spk ,$(filter %/utt2spk,$^))
$(OUT)/best.labels $(OUT)/best.tsv: $(TEST)/utt2spk

$(OUT)/paper.labels $(OUT)/best.labels: $(OUT)/%.labels: $(OUT)/test/%.h5 $(OUT)/%-model.h5
	$(classify) -o $@

$(OUT)/paper.tsv $(OUT)/best.tsv: $(OUT)/%.tsv: $(OUT)/test/%.h5 $(OUT)/%-model.h5 $(TEST)/utt2label
	$(classify) --labels $(TEST)/utt2label --report $@ --plot $(OUT)/$*.png -o /dev/null

# The paper's Figure 1 and Table 2, on TRAIN alone
$(OUT)/fratio.tsv: $(OUT)/train/paper.h5 $(TRAIN)/utt2label
	speechtools fratio-select $< --labels $(TRAIN)/utt2label --top 8 --report $@ --plot $(OUT)/fratio.png -o /dev/null

$(OUT)/holdout-%.tsv: $(OUT)/train/paper.h5 $(TRAIN)/utt2label $(TRAIN)/utt2spk
	speechtools holdout $< --labels $(TRAIN)/utt2label --groups $(TRAIN)/utt2spk --ranking $* $(HMM) \
	  --plot $(OUT)/holdout-$*.png -o $@
