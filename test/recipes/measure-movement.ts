// Prints how many shards a join or a leave moves, as a multiple of the least that an even share needs.
//
//   node --import tsx test/recipes/measure-movement.ts
import { movement } from './assignments.js';

for (const members of [4, 10, 20, 50, 100]) {
  const cells = [4, 16, 64, 128].map((each) => `${each} each: ${movement(members, members * each, 30).toFixed(1)}`);
  console.log(`${members} members, ${cells.join(', ')}`);
}
