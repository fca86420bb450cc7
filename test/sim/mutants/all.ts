import { COMMITS_MUTANTS } from './commits.js';
import { ENGINE_MUTANTS } from './engine.js';
import { LEASE_MUTANTS } from './lease.js';
import { MIRROR_MUTANTS } from './mirror.js';
import type { Mutant } from './mutant.js';
import { NESTING_MUTANTS } from './nesting.js';
import { REQUESTS_MUTANTS } from './requests.js';

export const MUTANTS: Record<string, Mutant> = {
  ...LEASE_MUTANTS,
  ...REQUESTS_MUTANTS,
  ...COMMITS_MUTANTS,
  ...ENGINE_MUTANTS,
  ...MIRROR_MUTANTS,
  ...NESTING_MUTANTS,
};
