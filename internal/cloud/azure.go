package cloud

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/policy"
)

const (
	entra      = "https://login.microsoftonline.com"
	azureScope = "https://cognitiveservices.azure.com/.default" // its tokens manage nothing else in Azure
)

// Azure finds the user's identity in Microsoft Entra: a service principal's secret, or else the login of az.
func (h Host) Azure() (s config.Secret, err error) {
	tenant, client := h.Getenv("AZURE_TENANT_ID"), h.Getenv("AZURE_CLIENT_ID")
	if authority := strings.TrimRight(h.Getenv("AZURE_AUTHORITY_HOST"), "/"); authority != "" && authority != entra {
		return s, errors.New("AZURE_AUTHORITY_HOST names a cloud that room does not follow; use the resource's key")
	}
	if !policy.ValidValue(strings.ReplaceAll(tenant, ".", "")) {
		return s, errors.New("AZURE_TENANT_ID is no tenant's id or domain; correct it")
	}
	if tenant != "" && client != "" && h.Getenv("AZURE_CLIENT_SECRET") != "" {
		s.From = h.SourceOf("AZURE_CLIENT_SECRET")
		s.OAuth, err = policy.NewOAuth(entra+"/"+tenant+"/oauth2/v2.0/token", client, "")
		s.OAuth.Flow = policy.ClientCredentials
		s.OAuth.Scope = azureScope
		return s, err
	}
	for _, name := range []string{"AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE", "AZURE_PASSWORD"} {
		if h.Getenv(name) != "" {
			return s, fmt.Errorf("%s chooses an identity that room does not follow; give it to az login, and unset it", name)
		}
	}
	if _, err := h.place("AZURE_CONFIG_DIR", filepath.Join(h.Home, ".azure")); err != nil {
		return s, err
	}
	words := []string{"az", "account", "get-access-token", "--output", "json", "--scope", azureScope}
	if tenant != "" {
		words = append(words, "--tenant", tenant)
	}
	var installed bool
	if s.From, installed = h.tool([]string{"AZURE_CONFIG_DIR"}, words...); !installed {
		return s, errors.New("no service principal is in AZURE_CLIENT_ID and AZURE_CLIENT_SECRET, and az is not installed to get a token; install it and run az login")
	}
	return s, nil
}
