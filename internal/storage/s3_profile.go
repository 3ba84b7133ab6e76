package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go/logging"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"handoff/internal/fault"
)

const (
	instanceRoleVariable = "HANDOFF_S3_INSTANCE_ROLE"
	// credentialsTimeout allows for a credential_process that asks its user something.
	credentialsTimeout = time.Minute
)

// loadProfile reads the AWS_ variables and the files under ~/.aws, as the AWS CLI does.
func loadProfile(ctx context.Context) (aws.Config, error) {
	options := []func(*config.LoadOptions) error{
		config.WithDefaultRegion("us-east-1"), // STS needs one
		config.WithLogger(logging.Nop{}),
	}
	if os.Getenv(instanceRoleVariable) != "1" {
		options = append(options,
			config.WithEC2IMDSClientEnableState(imds.ClientDisabled),
			config.WithEndpointCredentialOptions(func(o *endpointcreds.Options) { o.HTTPClient, o.Retryer = unasked{}, aws.NopRetryer{} }))
	}
	profile, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return profile, fault.Inputf("reading the AWS settings: %w", err)
	}
	return profile, nil
}

// unasked stands in for the client that would fetch a container's role.
type unasked struct{}

func (unasked) Do(*http.Request) (*http.Response, error) {
	return nil, errors.New("the container's role is not used unasked")
}

// endpointSettings is what a profile says of the S3 server.
type endpointSettings struct{ url, region, caBundle string }

// endpointOf follows the AWS CLI's order: the variables before the profile, and in each S3's own address before the general one.
func endpointOf(ctx context.Context, profile aws.Config) endpointSettings {
	var env config.EnvConfig
	var shared config.SharedConfig
	for _, source := range profile.ConfigSources {
		switch source := source.(type) {
		case config.EnvConfig:
			env = source
		case config.SharedConfig:
			shared = source
		}
	}
	// On AWS the bucket is asked for its region, which need not be the profile's.
	s := endpointSettings{url: "https://s3.amazonaws.com", region: env.Region, caBundle: cmp.Or(env.CustomCABundle, shared.CustomCABundle)}
	ofEnv, _, _ := env.GetServiceBaseEndpoint(ctx, "S3") // neither can fail
	ofProfile, _, _ := shared.GetServiceBaseEndpoint(ctx, "S3")
	ignored := aws.ToBool(cmp.Or(env.IgnoreConfiguredEndpoints, shared.IgnoreConfiguredEndpoints))
	if url := cmp.Or(ofEnv, env.BaseEndpoint, ofProfile, shared.BaseEndpoint); url != "" && !ignored {
		s.url, s.region = url, cmp.Or(env.Region, shared.Region)
	}
	return s
}

// signer gives the S3 client the SDK's credentials, which refresh before they expire. After a
// refusal it reads the files again, as someone may have put new keys there.
type signer struct {
	mu       sync.Mutex
	provider aws.CredentialsProvider
	loaded   time.Time
	refused  bool
}

func (s *signer) noteRefusal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refused = true
}

func (s *signer) currentProvider(ctx context.Context) aws.CredentialsProvider {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refused && time.Since(s.loaded) > Timeout()/5 {
		s.refused, s.loaded = false, time.Now()
		if profile, err := loadProfile(ctx); err == nil { // a file may be half rewritten; the next refusal tries again
			s.provider = profile.Credentials
		}
	}
	return s.provider
}

// retrieve never returns empty keys, with which the client would turn anonymous in silence.
func (s *signer) retrieve(ctx context.Context) (credentials.Value, error) {
	ctx, cancel := context.WithTimeout(ctx, credentialsTimeout)
	defer cancel()
	found, err := s.currentProvider(ctx).Retrieve(ctx)
	if err == nil && !found.HasKeys() {
		err = errors.New("the keys are empty")
	}
	if err != nil {
		s.noteRefusal()
		return credentials.Value{}, fmt.Errorf("no S3 credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "+
			"name a working profile in AWS_PROFILE, or set %s=1 to use this machine's role (%w)", instanceRoleVariable, err)
	}
	return credentials.Value{
		AccessKeyID: found.AccessKeyID, SecretAccessKey: found.SecretAccessKey, SessionToken: found.SessionToken,
		SignerType: credentials.SignatureV4,
	}, nil
}

// RetrieveWithCredContext implements [credentials.Provider].
func (s *signer) RetrieveWithCredContext(c *credentials.CredContext) (credentials.Value, error) {
	return s.retrieve(cmp.Or(c.Context, context.Background()))
}

// Retrieve implements [credentials.Provider].
func (s *signer) Retrieve() (credentials.Value, error) { return s.retrieve(context.Background()) }

// IsExpired implements [credentials.Provider]. It leaves the caching to the SDK.
func (*signer) IsExpired() bool { return true }
