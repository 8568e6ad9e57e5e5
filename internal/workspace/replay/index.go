package replay

import (
	"context"
	"os"
	"strings"

	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/rebase"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/workspace/syncer"
)

// planRoomIndex gives the file of the index for a checkout, and the objects in it that the room lacks. That is the project's
// index, with the room's commits and with what the room has staged in files that the replay leaves alone.
func planRoomIndex(ctx context.Context, s *syncer.Pass, c *checkout, host *git.Repository, p *Plan) (string, []string, error) {
	if c.Bare.Dir == "" { // the room has no work here
		return host.IndexFile, nil, nil
	}
	committed, err := c.Bare.Compare(ctx, host.Tip(), c.tip)
	if err != nil {
		return "", nil, err
	}
	moved, err := c.Bare.Compare(ctx, c.RoomTip, c.tip)
	if err != nil {
		return "", nil, err
	}
	projectIndex, _ := os.ReadFile(host.IndexFile) // a new repository has none
	project := c.IndexByPath(projectIndex)
	entries := roomsEntries(s, c, project, host)
	for _, change := range moved {
		delete(entries, change.Path)
	}
	for _, change := range committed {
		if _, staged := entries[change.Path]; !staged {
			entries[change.Path] = change.New
		}
	}
	isTracked := func(path string) bool { return project[path] != "" || entries[path] != "" }
	stages, err := unmergedStages(s, p, c.Repo, store.RebaseRepo(c.Bare, c.Repo), isTracked)
	if err != nil {
		return "", nil, err
	}
	var objects []string
	for _, stage := range stages {
		objects = append(objects, git.ParseBlob(stage.Entry).ID)
	}
	file, err := editedIndex(ctx, s, c, host, entries, stages)
	return file, objects, err
}

// roomsEntries gives the room's index where it differs from the project's, other than by what the user has staged or unstaged.
func roomsEntries(s *syncer.Pass, c *checkout, project map[string]string, host *git.Repository) map[string]string {
	data, _ := s.Tree.ReadFile(s.GitDirOf(c.Repo)+"/index", git.MaxIndex) // then nothing is staged
	room := c.IndexByPath(data)
	entries := map[string]string{}
	if len(room) == 0 || project == nil {
		return entries
	}
	for _, index := range []map[string]string{room, project} {
		for path := range index {
			if room[path] != project[path] && room[path] != git.UnmergedEntry {
				entries[path] = room[path]
			}
		}
	}
	for _, change := range host.Staged {
		if room[change.Path] == change.Old {
			delete(entries, change.Path)
		}
	}
	for path, entry := range entries {
		old, wasStaged := c.Staged[path]
		info, _ := s.View().Stat(c.At + path)
		intended := git.ParseBlob(entry).ID == c.BlobID(nil) && info.Size > 0 // git add -N stages nothing
		if intended || wasStaged && old == entry {
			delete(entries, path)
		}
	}
	return entries
}

// editedIndex gives a copy of the project's index with other entries, and with the stages of conflicts.
func editedIndex(
	ctx context.Context, s *syncer.Pass, c *checkout, host *git.Repository, entries map[string]string, stages []rebase.Stage,
) (string, error) {
	if len(entries)+len(stages) == 0 {
		return host.IndexFile, nil
	}
	staging, err := s.Staging()
	if err != nil {
		return "", err
	}
	if err := staging.RemoveAll("index"); err != nil {
		return "", err
	}
	if err := git.CopyFile(host.IndexFile, staging, "index", func([]byte) {}); err != nil {
		return "", err
	}
	var unmerged strings.Builder
	for _, stage := range stages {
		entries[stage.Path] = ""
		unmerged.WriteString(stage.Entry + " " + stage.Number + "\t" + stage.Path + "\x00")
	}
	var sparse strings.Builder
	for path, entry := range entries {
		if entry != "" && history.OutsideSparse(s.Workspace, host, c.At+path) && !s.InTree(c.At+path) {
			sparse.WriteString(path + "\x00")
		}
	}
	file := s.Path(store.ScratchDir + "/index")
	updateIndex := func(input string, args ...string) error {
		if input == "" {
			return nil
		}
		args = append([]string{"-c", "core.splitIndex=false", "-c", "index.sparse=false", "update-index"}, args...)
		cmd, err := c.CommandWithoutFilters(ctx, "", args...)
		if err != nil {
			return err
		}
		cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+file, "GIT_OBJECT_DIRECTORY="+c.Bare.Dir+"/objects")
		cmd.Stdin = strings.NewReader(input)
		return git.Run(cmd)
	}
	if err := updateIndex(store.RebaseRepo(c.Bare, c.Repo).IndexInfo(entries)+unmerged.String(), "-z", "--index-info"); err != nil {
		return "", err
	}
	return file, updateIndex(sparse.String(), "--skip-worktree", "-z", "--stdin")
}
