package handlers

import (
	"context"

	"handoff/internal/dataset"
	"handoff/internal/deferral/expert"
	"handoff/internal/deferral/stage"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/train"
)

// answer runs an expert's job.
func answer(ctx context.Context, spec expert.Spec, env job.Env) error {
	data, err := dataset.Load(ctx, env)
	if err != nil {
		return err
	}
	info := stage.Info{Tasks: len(data.Info.Tasks), Classes: len(data.Info.Classes)}
	scores := stage.ScoresInfo{Tasks: info.Tasks}
	var skill expert.Skill
	for _, name := range append([]stage.Split{stage.Train}, evaluatedSplits(data)...) {
		split := splitOf(data, name)
		answers, confidence, err := expertAnswers(ctx, env, spec, data, name)
		if err != nil {
			return err
		}
		if name == stage.Train {
			spec.Withhold(data, answers)
			skill = spec.Skill(data, answers)
		}
		if err := stage.WriteAnswers(ctx, env, name, info, answers); err != nil {
			return err
		}
		if !spec.OwnConfidence {
			confidence = skill.Accuracy(split)
		}
		if err := stage.WriteScores(ctx, env, name, scores, confidence); err != nil {
			return err
		}
		if err := dataset.WriteColumns(ctx, env, domainColumn(name, new(skill.Domain(split)))); err != nil {
			return err
		}
	}
	if err := spec.WriteVotes(ctx, env, data); err != nil {
		return err
	}
	if err := stage.WriteScoresInfo(ctx, env, scores); err != nil {
		return err
	}
	return stage.WriteInfo(ctx, env, info)
}

// expertAnswers returns the answers on a split and, if a model gives them, its confidence in each.
func expertAnswers(ctx context.Context, in job.Inputs, spec expert.Spec, data *dataset.Data, name stage.Split) ([]int32, []float64, error) {
	if spec.Type == expert.Model {
		outcome, err := readOutcome(ctx, in, expert.ModelInput, name, splitOf(data, name).Labels)
		return outcome.Answer, outcome.Confidence, err
	}
	return spec.Answer(data, splitOf(data, name)), nil, nil
}

func domainColumn(name stage.Split, domain *[]int32) map[string]*[]int32 {
	return map[string]*[]int32{string(name) + ".domain": domain}
}

// readDomain returns, for each row and task of a split, 1 if it is the expert's own and 0 if not.
func readDomain(ctx context.Context, in job.Inputs, name stage.Split) (domain []int32, err error) {
	err = dataset.ReadColumns(ctx, in, train.ExpertInput, domainColumn(name, &domain))
	return domain, err
}
